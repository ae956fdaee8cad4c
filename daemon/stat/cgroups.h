/* Counts for a stat job's cgroups: from the daemon's engine if that has the events, else its own. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/stat/selection.h"
#include "lib/counts/snapshot.h"
#include "lib/events/evlist.h"
#include "lib/stat/table.h"

struct cgroup_counts;

struct cgroup_counts_options {
    const char *text; /* what `list` was parsed from */
    const struct evlist *list;
    const struct selection *selection;
    const struct snapshot *running; /* of the daemon's engine; needed only during cgroup_counts_new() */
    struct stat_table *table;
    /* Called once counting has begun; if it cannot, the job fails instead. */
    void (*ready)(void *context);
    void *context;
};

/* On a worker. */
int cgroup_counts_new(struct job *job, const struct cgroup_counts_options *options,
                      struct cgroup_counts **counts);

int cgroup_counts_start(struct cgroup_counts *counts, struct daemon *daemon);
int cgroup_counts_enable(struct cgroup_counts *counts, const char *event, bool enabled);

/* Fills the table with what was counted since the last call. Returns 1 if its cgroups have changed. */
int cgroup_counts_read(struct cgroup_counts *counts);

void cgroup_counts_free(struct cgroup_counts *counts);
