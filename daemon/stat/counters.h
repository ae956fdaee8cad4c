/* A stat job's own perf events, for tasks or for CPUs. */
#pragma once

#include "daemon/jobs/events.h"
#include "lib/stat/table.h"

struct counters;

/* On a worker. Opens `events`, which stay the caller's, and marks those of the table that are supported. */
int counters_new(struct job_events *events, const struct job *job, bool inherit,
                 const struct stat_table *table, struct counters **counters, struct reason *reason);
void counters_free(struct counters *counters);

/* Whether reading belongs on a worker: it may interrupt many CPUs, or wait for a child that is exiting. */
bool counters_may_stall(const struct counters *counters);

/* Fills the cells with what was counted since the last call. */
int counters_read(struct counters *counters, struct stat_table *table);
