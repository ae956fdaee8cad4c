/* Finds the cgroups that jobs name. */
#pragma once

#include "daemon/jobs/target.h"

/*
 * Completes a cgroup that has an fd or a path. A path never leads out of the hierarchy at `mount`. A bare
 * name that is not at the top is looked for at every depth, also with ".service" after it. For a worker.
 */
int job_cgroup_resolve(struct job_cgroup *cgroup, const char *mount, struct reason *reason);

bool job_cgroup_is_removed(const struct job_cgroup *cgroup);
