/*
 * A list can only be added to or emptied, and an empty one means everybody. So threads that leave go on the
 * list of exceptions, and the daemon, which is always an exception, keeps the list of an empty cgroup from
 * being empty.
 */

#include "daemon/trace/members.h"

#include "daemon/jobs/follow.h"
#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/trace/tids.h"

/* A thread that is added or excepted may have forked just before. */
#define ROUNDS_MAX 8

struct members {
    struct instance *instance;
    const struct session_setup *setup;
    bool has_functions;
};

struct list {
    char of_functions[24], of_events[24];
};

static const struct list traced_list = {"set_ftrace_pid", "set_event_pid"};
static const struct list excepted_list = {"set_ftrace_notrace_pid", "set_event_notrace_pid"};

static int read_list(struct members *members, const struct list *list, struct tids *tids,
                     struct reason *reason)
{
    const char *file = members->has_functions ? list->of_functions : list->of_events;
    int error = tids_read(tids, instance_folder(members->instance), file);
    return error ? instance_explain(error, file, reason) : 0;
}

static int write_list(struct members *members, const struct list *list, const struct tids *tids, bool replace,
                      struct reason *reason)
{
    AUTO(buffer_release) struct buffer text = {0};
    for (size_t i = 0; i < tids->count; i++)
        buffer_printf(&text, "%d ", tids->items[i]);
    if (!buffer_string(&text))
        return reason_set(reason, -ENOMEM, "%m");
    if (text.size == 0)
        return 0;
    __auto_type put = replace ? instance_write : instance_append;
    int error = members->has_functions ? put(members->instance, list->of_functions, text.data, reason) : 0;
    return error ?: put(members->instance, list->of_events, text.data, reason);
}

static int add_threads(struct tids *tids, const struct job_target *target)
{
    AUTO(freep) struct job_task *threads = NULL;
    size_t count = 0;
    int error = target->n_tasks ? job_target_threads(target, &threads, &count) : 0;
    for (size_t i = 0; !error && i < count; i++)
        error = tids_add(tids, threads[i].tid);
    return error;
}

static int find_wanted(const struct session_setup *setup, struct tids *tids, struct reason *reason)
{
    const struct job_target *target = setup->target;
    const char *file = setup->hierarchy_id == 0 ? "cgroup.threads" : "tasks";
    int error = add_threads(tids, target);
    for (size_t i = 0; !error && i < target->n_cgroups; i++)
        error = tids_read_tree(tids, target->cgroups[i].fd, ".", file);
    return error ? reason_set(reason, error, "cannot list the threads to trace: %m") : 0;
}

/* Tracing the daemon or its client would make each line cause more. */
static int find_own(const struct session_setup *setup, struct tids *tids, struct reason *reason)
{
    int error = tids_read_process(tids, getpid());
    if (!error && setup->client > 0)
        error = tids_add(tids, setup->client);
    return error ? reason_set(reason, error, "cannot list perfd's threads: %m") : 0;
}

/* `before` was read ahead of `wanted`, so a thread that is only in the first has left, or ended. It is
 * left with the new exceptions. */
static int update_exceptions(struct members *members, struct tids *before, struct tids *wanted,
                             struct reason *reason)
{
    AUTO(tids_release) struct tids own = {0}, excepted = {0};
    int error =
        find_own(members->setup, &own, reason) ?: read_list(members, &excepted_list, &excepted, reason);
    if (error)
        return error;
    tids_subtract(wanted, &own);
    tids_subtract(before, wanted);
    tids_subtract(before, &excepted);
    /* The number of an ended thread would stay on the list, and hide whoever gets it next. */
    tids_keep_running(before);

    size_t count = excepted.count;
    tids_subtract(&excepted, wanted);
    bool some_returned = excepted.count < count;
    if (some_returned && tids_merge(before, &excepted) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    return write_list(members, &excepted_list, before, some_returned, reason);
}

/* Returns whether any were added or excepted. */
static int update_once(struct members *members, struct reason *reason)
{
    AUTO(tids_release) struct tids before = {0}, wanted = {0}, after = {0}, missing = {0};
    int error = read_list(members, &traced_list, &before, reason);
    if (error || (error = find_wanted(members->setup, &wanted, reason)) ||
        (error = read_list(members, &traced_list, &after, reason)))
        return error;
    if (tids_merge(&missing, &wanted) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    tids_subtract(&missing, &after);
    error = write_list(members, &traced_list, &missing, false, reason);
    if (error || members->setup->target->n_cgroups == 0)
        return error ?: missing.count > 0;
    return update_exceptions(members, &before, &wanted, reason) ?: missing.count + before.count > 0;
}

int members_refresh(struct members *members, struct reason *reason)
{
    int result = 1;
    for (unsigned round = 0; round < ROUNDS_MAX && result > 0; round++)
        result = update_once(members, reason);
    return MIN(result, 0);
}

int members_count_untraced(struct members *members, struct tids *tids, uint64_t *count, struct reason *reason)
{
    if (tids->count == 0)
        return 0;
    AUTO(tids_release) struct tids traced = {0}, excepted = {0};
    int error = read_list(members, &traced_list, &traced, reason);
    if (error || (error = read_list(members, &excepted_list, &excepted, reason)))
        return error;
    tids_subtract(&traced, &excepted);
    tids_subtract(tids, &traced);
    *count += tids->count;
    return 0;
}

static int fill_lists(struct members *members, struct reason *reason)
{
    const struct job_target *target = members->setup->target;
    if (target->only_workload) {
        struct tids workload = {&(pid_t){target->workload.pid}, 1};
        return write_list(members, &traced_list, &workload, false, reason);
    }
    AUTO(tids_release) struct tids own = {0};
    int error =
        find_own(members->setup, &own, reason) ?: write_list(members, &excepted_list, &own, false, reason);
    if (error || target->n_tasks + target->n_cgroups == 0)
        return error;
    return write_list(members, &traced_list, &(struct tids){&(pid_t){getpid()}, 1}, false, reason)
               ?: members_refresh(members, reason);
}

int members_new(struct instance *instance, const struct session_setup *setup, struct members **result,
                struct reason *reason)
{
    AUTO(freep) struct members *members = malloc(sizeof *members);
    if (!members)
        return reason_set(reason, -ENOMEM, "%m");
    *members = (struct members){instance, setup, strcmp(instance_tracer(instance), "nop") != 0};
    int error = follow_check_namespace(reason) ?: fill_lists(members, reason);
    if (!error)
        *result = TAKE(members);
    return error;
}
