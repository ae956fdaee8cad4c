/* Estimates what a multiplexed event would have counted, interval by interval, so that it never falls. */
#pragma once

#include <stdint.h>

#include "lib/counts/snapshot.h"

/* Cumulative. */
struct reading {
    uint64_t count;
    uint64_t covered_ns, missed_ns; /* running, and enabled but not running */
};

/*
 * Returns what to add to the count for the time missed since `*since`, and moves `*since` up to `now`. An
 * interval too thinly measured to scale stays open for more; after a second of that, it is given up as
 * unmeasured.
 */
uint64_t scaling_advance(struct reading *since, const struct reading *now);

/* An event's status over the recent past. */
struct coverage {
    struct reading since;
    enum event_status status;
};

void coverage_update(struct coverage *coverage, const struct reading *now);
