/* All that a process, or the kernel, ever had mapped. */
#pragma once

#include "lib/coresight/code.h"

/* Zeroed is empty. */
struct space {
    struct code_mapping *mappings;
    size_t count, capacity;
    const struct space *parent; /* has the rest, as it was at the stamp `forked` */
    uint64_t forked;
};

/* A mapping, and the stamps for which it is the answer. */
struct space_answer {
    const struct code_mapping *mapping;
    uint64_t since, until;
};

int space_add(struct space *space, const struct code_mapping *mapping);

/* `parent` may be NULL. It has all its mappings up to `stamp`. */
void space_inherit(struct space *space, const struct space *parent, uint64_t stamp);

/* Call once, after the last addition. */
void space_sort(struct space *space);

/*
 * The newest mapping of the address up to `stamp`, own or inherited; else the oldest one to come; else NULL.
 */
struct space_answer space_find(const struct space *space, uint64_t address, uint64_t stamp);
