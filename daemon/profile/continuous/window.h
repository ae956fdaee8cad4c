/* The recent past of continuous profiling: compressed slices, bounded in age and size. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/reason.h"
#include "lib/names/filter.h"
#include "lib/stacks/stacks.h"

/* Zeroed is empty. Times are CLOCK_REALTIME. */
struct window {
    struct slice *oldest, *newest;
    size_t bytes, n_slices;
};

/* Copies a profile in pprof's format. Its info says when it was taken. */
int window_add(struct window *window, const struct stacks_info *info, const struct buffer *pprof);

/* Drops slices that ended before `oldest_ns`, and then the oldest until at most `max_bytes` are left. */
void window_trim(struct window *window, uint64_t oldest_ns, size_t max_bytes);

/*
 * Adds up the slices that a period overlaps by at least half of the shorter of the two. `filter` may be NULL.
 * The start and duration of `profile` become those of the slices.
 */
int window_merge(const struct window *window, uint64_t since_ns, uint64_t until_ns,
                 const struct names_filter *filter, struct stacks *profile, struct reason *reason);
