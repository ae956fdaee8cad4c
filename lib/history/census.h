/* A copy of the counts and names of all cgroups at one moment, which another thread may use. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/counts/snapshot.h"
#include "lib/names/names.h"

/* In the order of the columns of the series table. */
enum label {
    LABEL_PATH,
    LABEL_UNIT,
    LABEL_SLICE,
    LABEL_NAMESPACE,
    LABEL_POD,
    LABEL_POD_UID,
    LABEL_CONTAINER,
    LABEL_CONTAINER_ID,
    LABEL_COUNT,
};

/* Valid UTF-8, or NULL for none. */
struct labels {
    const char *of[LABEL_COUNT];
};

struct census_cgroup {
    uint64_t id, parent_id; /* the root is its own parent */
    size_t counts_at, labels_at, labels_size;
    bool hidden;
    bool forgotten; /* no longer listed: its counts are final, and are in its parent's too */
};

/* Zeroed is empty. A failed allocation sticks in `data.failed`. */
struct census {
    uint64_t time_ns, monotonic_ns, epoch;
    struct snapshot_event *events;
    size_t n_events;
    struct census_cgroup *cgroups;
    size_t n_cgroups, capacity;
    struct buffer data;
};

/* Takes the times and events. */
void census_start(struct census *census, const struct snapshot *snapshot);

/* Sets the places in `cgroup` itself. `self` and `departed` have a value for each of the census's events. */
void census_add(struct census *census, struct census_cgroup cgroup, const struct labels *labels,
                const uint64_t *self, const uint64_t *departed);

bool census_has_events_of(const struct census *census, const struct snapshot *snapshot);

/* Adds the cgroups of `other`, which has the same events, from `first` on. */
void census_append(struct census *census, const struct census *other, size_t first);

/* Puts the cgroups in order of id. Of one that is both listed and forgotten, the listed stays. */
void census_sort(struct census *census);

/* The index of a cgroup in a sorted census, or -1. */
ssize_t census_find(const struct census *census, uint64_t id);

/* By event: the cgroup's own counts, and those of descendants that are not listed. */
const uint64_t *census_counts(const struct census *census, size_t cgroup);
struct labels census_labels(const struct census *census, size_t cgroup);
uint64_t census_labels_hash(const struct census *census, size_t cgroup);

void census_release(struct census *census);
