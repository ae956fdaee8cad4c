/*
 * A sample of an inherited :S group holds the counts of one thread. perf before 6.12 takes the difference
 * from the previous sample with that id, whichever thread it was from. So the counts are rewritten as running
 * totals over all threads, and the file says that the group was not inherited: every perf then finds the
 * right differences.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/perfdata/format.h"
#include "lib/perfdata/records.h"

/* Zeroed is empty. */
struct totals {
    struct map groups, threads;
    uint64_t round;
};

void totals_release(struct totals *totals);

/* `leader` must outlive the totals. */
int totals_add_group(struct totals *totals, const struct perfdata_event *leader);

/* Takes every record, those of each id in the order of time, and rewrites the groups' samples. */
int totals_rewrite(struct totals *totals, union perfdata_record *record);

/* Every ring has been read once more. Forgets threads that can have no more samples. */
void totals_end_round(struct totals *totals);
