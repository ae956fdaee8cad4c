/*
 * Reads an instance's binary buffers, one for each CPU, as one sequence in the order of time. The kernel's
 * own text costs ten times as much, nearly all of it for looking up symbols.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/cpulist.h"

struct pages;

struct record {
    const char *data; /* NULL if this stands for records that the kernel dropped */
    size_t size;
    uint64_t time_ns, lost;
    int cpu;
};

/* `folder` is the instance's. */
int pages_open(int folder, const struct cpulist *cpus, struct pages **result);
void pages_close(struct pages *pages);

/*
 * Looks at every CPU. Records after `now_ns` wait for the next round, since an earlier one may yet come from
 * a CPU that is empty now. Returns the number of CPUs that have records, or negative errno.
 */
int pages_begin_round(struct pages *pages, uint64_t now_ns);

/* Returns 1 and the next record, 0 at the end of the round, or an error as above. A record is valid until the
 * next call of this or of pages_peek(). */
int pages_next(struct pages *pages, struct record *record);

/* The record that follows the last one on its CPU, if it is there yet; and a way to skip it. */
bool pages_peek(struct pages *pages, struct record *record);
void pages_skip_peeked(struct pages *pages);
