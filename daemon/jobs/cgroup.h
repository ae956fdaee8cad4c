/* Finds the cgroups that jobs name. */
#pragma once

#include "daemon/jobs/target.h"
#include "lib/counts/snapshot.h"

/* True of a bare name, which alone needs a snapshot to be resolved. `path` may be NULL. */
bool job_cgroup_may_name_unit(const char *path);

/*
 * Completes a cgroup that has an fd or a path. A path never leads out of the hierarchy at `mount`. A bare
 * name that is not at the top is looked for in the snapshot, also with ".service" after it. For a worker.
 */
int job_cgroup_resolve(struct job_cgroup *cgroup, const char *mount, const struct snapshot *snapshot,
                       struct reason *reason);

/*
 * Opens the folder that perf_event_open() takes for a cgroup. Where perf_event is a v1 controller, mounted at
 * `v1_mount`, that is the one with the same path there; else pass NULL.
 */
int job_cgroup_open_for_perf(const struct job_cgroup *cgroup, const char *v1_mount, struct reason *reason);

bool job_cgroup_is_removed(const struct job_cgroup *cgroup);
void job_cgroup_release(struct job_cgroup *cgroup);
