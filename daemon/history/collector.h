/* Makes censuses for the history: a snapshot, and the final counts of the cgroups that the engine has
 * forgotten. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/names/names.h"
#include "lib/history/census.h"

/* Whatever record it has to let go is not lost: that cgroup's last counts then show as its parent's. */
struct collector {
    struct names *names;
    struct census forgotten;
    size_t n_taken; /* how many of them the write under way holds */
};

void collector_add_forgotten(struct collector *collector, struct cgroup_identity *cgroup,
                             const struct cgroup_identity *parent, const uint64_t *self,
                             const uint64_t *departed, size_t n_events, bool hidden);

/* Starts over, with the snapshot's events. */
void collector_reset(struct collector *collector, const struct snapshot *snapshot);

/* The same, if they are other events than so far. */
void collector_follow_events(struct collector *collector, const struct snapshot *snapshot);

/* No write may be under way, and no record newer than the snapshot. */
void collector_begin(struct collector *collector, const struct snapshot *snapshot, struct census *census);

/* On any thread: adds the snapshot's rows to that census. */
int collector_complete(const struct snapshot *snapshot, struct census *census);

/* The last census is in the file. */
void collector_written(struct collector *collector);
void collector_release(struct collector *collector);
