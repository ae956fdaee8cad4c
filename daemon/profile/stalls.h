/*
 * Finishes the stacks that the sampler could not, for want of a table, from a copy of the stack. The tables
 * that this takes are left in the sampler's map, so the same code stalls only once.
 */
#pragma once

#include "daemon/profile/code/files.h"

struct stalls {
    struct code_files *files;
    int tables_fd;
    struct map waiting; /* by the stack's id */
    struct map listed;  /* the mappings of large processes, by the id of their JIT code */
    struct map
        makeshift; /* the keys of empty tables that stand in, for a period, for files that would not open */
    uint64_t n_stalls;
};

/* Takes a SAMPLER_STALL, SAMPLER_MAPPING or SAMPLER_STACK_PAGE record. */
void stalls_add(struct stalls *stalls, const struct sampler_header *header);

/* If the stack had stalled, appends the callers of its last frame, up to SAMPLER_USER_FRAMES in all, and
 * returns whether they reach the entry point. */
bool stalls_finish(struct stalls *stalls, uint64_t id, struct sampler_place *frames, uint32_t *n_frames);

/* Drops what is left of earlier periods. With `all`, drops everything. */
void stalls_expire(struct stalls *stalls, bool all);
