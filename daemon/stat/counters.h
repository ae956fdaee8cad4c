/* A stat job's own perf events: for tasks, for CPUs, and for cgroups CPU by CPU. */
#pragma once

#include "daemon/jobs/events.h"
#include "daemon/stat/selection.h"
#include "lib/counts/snapshot.h"
#include "lib/stat/table.h"

struct counters;

struct counters_options {
    bool inherit, per_cpu;
    const struct selection *selection; /* or NULL; patterns are matched against `snapshot` */
    const struct snapshot *snapshot;
    const char *mount;
};

/* On a worker. Opens `events`, which stay the caller's, and gives the table its rows. */
int counters_new(struct job_events *events, const struct job *job, const struct counters_options *options,
                 struct stat_table *table, struct counters **counters, struct reason *reason);
void counters_free(struct counters *counters);

/* Whether reading belongs on a worker: it may interrupt many CPUs, or wait for a child that is exiting. */
bool counters_may_stall(const struct counters *counters);

/* Fills the cells with what was counted since the last call. */
int counters_read(struct counters *counters, struct stat_table *table);
