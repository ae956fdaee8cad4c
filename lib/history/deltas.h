/*
 * What happened between the last stored census and a new one. The baselines are read from the file each time
 * and change only together with the deltas, so no failure, at any moment, loses or doubles a count.
 */
#pragma once

#include "lib/history/census.h"
#include "lib/history/db.h"

struct baseline {
    uint64_t series, names_crc; /* a series of 0 is none yet */
    bool stored;
    bool current; /* the stored counts equal the census's */
};

struct vanished {
    uint64_t id, parent_id;
};

struct deltas {
    uint64_t start_ns, end_ns;
    uint64_t elapsed_ns;
    bool continued;   /* the census has the stored epoch */
    uint64_t *counts; /* by cgroup, then by event. What hidden cgroups did is with an ancestor. */
    uint64_t host[SNAPSHOT_EVENTS_MAX], measured_ns[SNAPSHOT_EVENTS_MAX];
    struct baseline *baselines; /* by cgroup */
    struct vanished *vanished;  /* stored, and not in the census */
    size_t n_vanished, vanished_capacity;
};

/* The census must be sorted, and have its root. Writes nothing. */
void deltas_compute(struct db *db, const struct census *census, struct deltas *deltas);
void deltas_release(struct deltas *deltas);
