#include "daemon/jobs/claim.h"

#include <sys/mman.h>
#include <sys/pidfd.h>

#include "daemon/jobs/cgroup.h"
#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/events/evlist.h"
#include "lib/jobs/names.h"
#include "lib/proc/ids.h"
#include "lib/varlink/members.h"

#define TARGETS_MAX 2000
/* No fd says when a cgroup is removed on both v1 and v2. */
#define CGROUP_CHECK_NS (250 * NS_PER_MS)

struct claim_watch {
    struct claim *claim;
    int event_fd; /* a thread's, until the set has it */
    void *page;
    struct fdset_entry *entry;
};

int claim_take_fd(struct call *call, struct json_object *object, const char *member, struct reason *reason)
{
    struct json_object *index = json_object_object_get(object, member);
    if (!index)
        return -ENOENT;
    int fd = call_take_fd(call, (unsigned)json_object_get_int(index));
    return fd < 0 ? reason_set(reason, -EBADF, "%s names no fd of the request", member) : fd;
}

static int parse_task(struct call *call, struct json_object *spec, struct job_task *task,
                      struct reason *reason)
{
    *task = (struct job_task){
        .pid = member_int(spec, "pid"),
        .tid = member_int(spec, "tid"),
        .pidfd = claim_take_fd(call, spec, "pidFd", reason),
    };
    if (task->pidfd == -EBADF)
        return -EBADF;
    return task->pid > 0 && task->tid >= 0 ? 0 : reason_set(reason, -EINVAL, "a pid or tid must be positive");
}

static int parse_cgroup(struct call *call, struct json_object *spec, struct job_cgroup *cgroup,
                        struct reason *reason)
{
    *cgroup = (struct job_cgroup){.fd = claim_take_fd(call, spec, "folderFd", reason)};
    struct json_object *path = json_object_object_get(spec, "path");
    if (cgroup->fd != -ENOENT)
        return MIN(cgroup->fd, 0);
    if (!path)
        return reason_set(reason, -EINVAL, "a cgroup needs a path or an fd");
    cgroup->path = name_from_json(path);
    return cgroup->path ? 0 : reason_set(reason, -ENOMEM, "%m");
}

static int list_cgroups_for_units(struct claim *claim, struct engine *engine, struct reason *reason)
{
    for (size_t i = 0; i < claim->target.n_cgroups; i++)
        if (job_cgroup_may_name_unit(claim->target.cgroups[i].path)) {
            int r = engine_snapshot(engine, 0, &claim->snapshot);
            return r < 0 ? reason_set(reason, r, "cannot list the cgroups: %m") : 0;
        }
    return 0;
}

int claim_parse(struct claim *claim, struct call *call, struct json_object *job, struct engine *engine,
                struct reason *reason)
{
    struct job_target *target = &claim->target;
    struct json_object *tasks = json_object_object_get(job, "tasks");
    struct json_object *cgroups = json_object_object_get(job, "cgroups");
    struct json_object *workload = json_object_object_get(job, "workload");
    const char *cpus = member_string(job, "cpus");
    size_t n_tasks = list_length(tasks), n_cgroups = list_length(cgroups);
    if (n_tasks > 0 && n_cgroups > 0)
        return reason_set(reason, -EINVAL, "a job takes tasks or cgroups, not both");
    if (n_tasks + n_cgroups > TARGETS_MAX)
        return reason_set(reason, -E2BIG, "a job takes at most %d targets", TARGETS_MAX);

    target->workload.pidfd = -1;
    claim->peer = call_peer(call)->pid;
    claim->mount = engine_mount(engine);
    claim->watches = calloc(n_tasks + n_cgroups + 1, sizeof *claim->watches);
    target->tasks = calloc(n_tasks + 1, sizeof *target->tasks);
    target->cgroups = calloc(n_cgroups + 1, sizeof *target->cgroups);
    if (!claim->watches || !target->tasks || !target->cgroups)
        return reason_set(reason, -ENOMEM, "%m");
    for (size_t i = 0; i <= n_tasks + n_cgroups; i++)
        claim->watches[i] = (struct claim_watch){.claim = claim, .event_fd = -1};

    target->cpus_given = cpus;
    target->only_workload = workload && n_tasks + n_cgroups == 0 && !cpus && !member_flag(job, "allCpus");
    int r = cpus ? cpulist_parse(cpus, &target->cpus, reason) : 0;
    if (r == 0 && workload)
        r = parse_task(call, workload, &target->workload, reason);
    for (size_t i = 0; r == 0 && i < n_tasks; i++)
        r = parse_task(call, json_object_array_get_idx(tasks, i), &target->tasks[target->n_tasks++], reason);
    for (size_t i = 0; r == 0 && i < n_cgroups; i++)
        r = parse_cgroup(call, json_object_array_get_idx(cgroups, i), &target->cgroups[target->n_cgroups++],
                         reason);
    return r == 0 ? list_cgroups_for_units(claim, engine, reason) : r;
}

static int resolve_cpus(struct job_target *target, struct reason *reason)
{
    struct cpulist online;
    int r = cpulist_read(CPULIST_ONLINE, &online);
    if (r < 0)
        return reason_set(reason, r, "cannot read " CPULIST_ONLINE ": %m");
    if (!target->cpus_given)
        target->cpus = online;
    CPULIST_FOREACH (cpu, &target->cpus)
        if (!cpulist_has(&online, cpu))
            return reason_set(reason, -ENODEV, "CPU %d is not online", cpu);
    return cpulist_count(&target->cpus) > 0 ? 0 : reason_set(reason, -EINVAL, "the list of CPUs is empty");
}

static int resolve_task(const struct claim *claim, struct job_task *task, struct reason *reason)
{
    if ((task->tid > 0 || task->pidfd < 0) && !proc_shares_pid_namespace(claim->peer))
        return reason_set(reason, -EXDEV, "from another pid namespace, only whole processes can be named");
    if (task->pidfd < 0)
        task->pidfd = pidfd_open(task->pid, 0);
    pid_t pid = task->pidfd < 0 ? negative_errno() : proc_pid_of_pidfd(task->pidfd);
    if (pid < 0)
        return reason_set(reason, pid, "cannot attach to process %d: %m", task->pid);
    task->pid = pid;
    return 0;
}

/* A pidfd for one thread needs Linux 6.9. But a perf event with a buffer hangs up with its thread. */
static int watch_thread(struct claim_watch *watch, const struct job_task *task, struct reason *reason)
{
    struct perf_event_attr attr = {
        .size = sizeof attr, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};
    watch->event_fd = evspec_open("dummy", &attr, task->tid, -1, -1, 0, reason);
    if (watch->event_fd == -ESRCH || !job_task_is_alive(task))
        return reason_set(reason, -ESRCH, "cannot attach to thread %d: %m", task->tid);
    if (watch->event_fd < 0)
        return watch->event_fd;
    void *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, watch->event_fd, 0);
    if (page == MAP_FAILED)
        return reason_set(reason, negative_errno(), "cannot watch thread %d: %m", task->tid);
    watch->page = page;
    return 0;
}

int claim_resolve(struct claim *claim, struct reason *reason)
{
    struct job_target *target = &claim->target;
    int r = resolve_cpus(target, reason);
    if (r == 0 && target->workload.pid)
        r = resolve_task(claim, &target->workload, reason);
    for (size_t i = 0; r == 0 && i < target->n_tasks; i++) {
        r = resolve_task(claim, &target->tasks[i], reason);
        if (r == 0 && target->tasks[i].tid)
            r = watch_thread(&claim->watches[i], &target->tasks[i], reason);
    }
    for (size_t i = 0; r == 0 && i < target->n_cgroups; i++)
        r = job_cgroup_resolve(&target->cgroups[i], claim->mount, claim->snapshot, reason);
    if (r == 0 && target->only_workload)
        target->tasks[target->n_tasks++] = target->workload;
    return r;
}

static void on_watch_destroyed(void *context, int fd)
{
    struct claim_watch *watch = context;
    watch->entry = NULL;
    if (watch->page)
        fdset_unmap(watch->claim->set, TAKE(watch->page), (size_t)getpagesize());
}

static void check_cgroups(int fd, short what, void *context)
{
    struct claim *claim = context;
    for (size_t i = 0; i < claim->target.n_cgroups; i++)
        if (claim->watches[i].entry && job_cgroup_is_removed(&claim->target.cgroups[i]))
            fdset_remove(claim->watches[i].entry);
}

static int add_duplicate(struct fdset *set, int fd, unsigned properties, const struct fdset_hooks *hooks,
                         struct fdset_entry **entry)
{
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return duplicate < 0 ? negative_errno() : fdset_add(set, duplicate, properties, hooks, entry);
}

static int add_watch(struct claim *claim, size_t index)
{
    const struct job_target *target = &claim->target;
    struct claim_watch *watch = &claim->watches[index];
    struct fdset_hooks hooks = {.destroy = on_watch_destroyed, .context = watch};
    if (target->n_cgroups > 0)
        return add_duplicate(claim->set, target->cgroups[index].fd, FDSET_KEEPS_ALIVE, &hooks, &watch->entry);
    unsigned properties = FDSET_KEEPS_ALIVE | FDSET_POLLED;
    if (watch->event_fd >= 0)
        return fdset_add(claim->set, take_fd(&watch->event_fd), properties | FDSET_PERF_EVENT, &hooks, NULL);
    return add_duplicate(claim->set, target->tasks[index].pidfd, properties, NULL, NULL);
}

int claim_watch(struct claim *claim, struct event_base *base, struct fdset *set,
                void (*workload_exited)(void *context, int fd), void *context)
{
    const struct job_target *target = &claim->target;
    snapshot_unref(TAKE(claim->snapshot));
    claim->set = set;
    int r = 0;
    if (target->workload.pid && !target->only_workload)
        r = add_duplicate(set, target->workload.pidfd, FDSET_POLLED,
                          &(struct fdset_hooks){.destroy = workload_exited, .context = context}, NULL);
    for (size_t i = 0; r == 0 && i < target->n_tasks + target->n_cgroups; i++)
        r = add_watch(claim, i);
    if (r < 0 || target->n_cgroups == 0)
        return r;
    struct timeval period = clock_timeval(CGROUP_CHECK_NS);
    claim->cgroup_timer = event_new(base, -1, EV_PERSIST, check_cgroups, claim);
    return claim->cgroup_timer && event_add(claim->cgroup_timer, &period) == 0 ? 0 : -ENOMEM;
}

void claim_release(struct claim *claim)
{
    struct job_target *target = &claim->target;
    if (claim->cgroup_timer)
        event_free(claim->cgroup_timer);
    if (claim->mount)
        closep(&target->workload.pidfd);
    for (size_t i = 0; i < target->n_tasks && !target->only_workload; i++) {
        closep(&target->tasks[i].pidfd);
        closep(&claim->watches[i].event_fd);
        if (claim->watches[i].page)
            munmap(claim->watches[i].page, (size_t)getpagesize());
    }
    for (size_t i = 0; i < target->n_cgroups; i++)
        job_cgroup_release(&target->cgroups[i]);
    free(target->tasks);
    free(target->cgroups);
    free(claim->watches);
    snapshot_unref(TAKE(claim->snapshot));
}
