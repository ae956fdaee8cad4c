#include "daemon/jobs/follow.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include "lib/base/basics.h"

/* The fixed inode number of the first PID namespace. */
#define HOST_PID_NAMESPACE 0xeffffffcU

static enum follow_kind kind_of(const struct job_target *job)
{
    if (!job || job->n_cgroups + job->n_tasks == 0)
        return FOLLOW_ALL;
    if (job->n_cgroups)
        return FOLLOW_CGROUP;
    for (size_t i = 0; i < job->n_tasks; i++)
        if (job->tasks[i].tid)
            return FOLLOW_THREADS;
    return job->only_workload ? FOLLOW_COMMAND : FOLLOW_PROCESSES;
}

int follow_check_namespace(struct reason *reason)
{
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != HOST_PID_NAMESPACE)
        return reason_set(reason, -EOPNOTSUPP, "perfd can follow tasks only from the host's PID namespace");
    return 0;
}

int follow_prepare(struct bpf_object *object, struct follow_settings *settings,
                   const struct follow_target *target, struct reason *reason)
{
    *settings = (struct follow_settings){.kind = kind_of(target->job), .hierarchy_id = target->hierarchy_id};
    if (settings->kind == FOLLOW_CGROUP) {
        if (target->job->n_cgroups > FOLLOW_CGROUPS_MAX)
            return reason_set(reason, -E2BIG, "a job can follow at most %d cgroups", FOLLOW_CGROUPS_MAX);
        for (size_t i = 0; i < target->job->n_cgroups; i++)
            settings->cgroup_ids[settings->cgroup_count++] = target->job->cgroups[i].id;
    } else if (settings->kind != FOLLOW_ALL) {
        return follow_check_namespace(reason);
    }

    static const char programs[][16] = {"follow_fork", "follow_exec", "follow_free"};
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(object, programs[i]), false);
    return bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "follow_tasks"), 1);
}

static int add_tasks(struct bpf_object *object, const struct job_task *tasks, size_t count, __u32 state,
                     struct reason *reason)
{
    int map = bpf_object__find_map_fd_by_name(object, "follow_tasks");
    for (size_t i = 0; i < count; i++) {
        pid_t key = tasks[i].tid ?: tasks[i].pid;
        if (bpf_map_update_elem(map, &key, &state, BPF_ANY) < 0)
            return reason_set(reason, negative_errno(), "cannot follow task %d: %m", key);
    }
    return 0;
}

static int add_threads(struct bpf_object *object, const struct job_target *job, struct reason *reason)
{
    AUTO(freep) struct job_task *threads = NULL;
    size_t count;
    int error = job_target_threads(job, &threads, &count);
    if (error)
        return reason_set(reason, error, "cannot list the threads to follow: %m");
    return add_tasks(object, threads, count, FOLLOW_ON, reason);
}

static int add_cgroups(struct bpf_object *object, const struct job_target *job, struct reason *reason)
{
    int map = bpf_object__find_map_fd_by_name(object, "follow_cgroups");
    for (__u32 i = 0; i < job->n_cgroups; i++)
        if (bpf_map_update_elem(map, &i, &job->cgroups[i].fd, BPF_ANY) < 0)
            return reason_set(reason, negative_errno(), "cannot follow %s: %m", job->cgroups[i].path);
    return 0;
}

int follow_start(struct bpf_object *object, const struct follow_target *target, struct reason *reason)
{
    const struct job_target *job = target->job;
    switch (kind_of(job)) {
    case FOLLOW_COMMAND:
        return add_tasks(object, job->tasks, job->n_tasks, FOLLOW_HELD, reason);
    case FOLLOW_PROCESSES:
        return add_tasks(object, job->tasks, job->n_tasks, FOLLOW_ON, reason);
    case FOLLOW_THREADS:
        return add_threads(object, job, reason);
    case FOLLOW_CGROUP:
        return target->hierarchy_id == 0 ? add_cgroups(object, job, reason) : 0;
    default:
        return 0;
    }
}
