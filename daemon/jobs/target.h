/* What a job looks at. Fixed before the job's `open` hook runs, and then readable from any thread. */
#pragma once

#include <sys/types.h>

#include "lib/base/cpulist.h"

/* Ids are those of the daemon's pid namespace. */
struct job_task {
    pid_t pid;
    pid_t tid; /* 0 for the whole process */
    int pidfd; /* of the process, and open for as long as the target */
};

struct job_cgroup {
    int fd; /* its folder */
    uint64_t id;
    char *path; /* raw bytes, from the hierarchy's root, "/" */
};

struct job_target {
    /* The command that the client holds before its exec; pid 0 for none. Its exit always ends the job. */
    struct job_task workload;
    /* -p and -t; or the workload, if nothing else is named. The job ends after the last. */
    struct job_task *tasks;
    size_t n_tasks;
    bool only_workload;
    /* The job ends once all have been removed. Never together with tasks. */
    struct job_cgroup *cgroups;
    size_t n_cgroups;
    /* With no tasks and no cgroups, the target is everything that runs on these. */
    struct cpulist cpus; /* all that are online, unless `cpus_given` */
    bool cpus_given;
};

/* Every thread of the target's tasks now, each once, with `tid` set. Reads procfs. The caller frees them. */
int job_target_threads(const struct job_target *target, struct job_task **threads, size_t *n_threads);

/* Ask after attaching to a task by its number: if it is true, the number had not been reused. */
bool job_task_is_alive(const struct job_task *task);
