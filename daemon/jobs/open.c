/* Opens a job's events, group by group and place by place. Runs on a worker. */

#include <sys/ioctl.h>
#include <sys/resource.h>

#include "daemon/jobs/cgroup.h"
#include "daemon/jobs/events.h"
#include "lib/counts/hierarchy.h"

/* Jobs leave this many fds, or a quarter of the limit, to the rest of the daemon. */
#define SPARE_FDS 1024
#define FORK_RETRIES 20

struct place {
    const struct job_task *thread; /* or NULL */
    int cpu, cgroup;
};

struct opener {
    const struct job_target *target;
    const struct job_events_options *options;
    enum job_enabling enabling;
    struct job_task *threads;
    size_t n_threads;
    int max_fd;
    const char *v1_mount; /* of the perf_event controller, or NULL */
    struct reason *reason;

    /* The group in hand. Its events that are not `unsupported` all have equally many fds. */
    struct job_event *begin, *end;
};

static struct job_event *leader_of(const struct opener *opener)
{
    for (struct job_event *event = opener->begin; event < opener->end; event++)
        if (!event->unsupported)
            return event;
    return NULL;
}

static int open_event(const struct opener *opener, const struct job_event *event,
                      const struct perf_event_attr *attr, const struct place *place, int group_fd)
{
    bool in_cgroup = place->cgroup >= 0;
    AUTO(closep) int folder = -1;
    if (in_cgroup) {
        folder = job_cgroup_open_for_perf(&opener->target->cgroups[place->cgroup], opener->v1_mount,
                                          opener->reason);
        if (folder < 0)
            return folder;
    }
    int pid = place->thread ? place->thread->tid : folder;
    int fd = evspec_open(event->name, attr, pid, place->cpu, group_fd, in_cgroup ? PERF_FLAG_PID_CGROUP : 0,
                         opener->reason);
    if (fd <= opener->max_fd)
        return fd;
    close(fd);
    return reason_set(opener->reason, -EMFILE,
                      "the job needs more fds than perfd has to spare: name fewer events or targets, or "
                      "raise LimitNOFILE");
}

static bool can_open(const struct opener *opener, const struct job_event *event, struct perf_event_attr attr,
                     const struct place *place, int group_fd)
{
    struct opener quiet = *opener;
    quiet.reason = NULL;
    AUTO(closep) int fd = open_event(&quiet, event, &attr, place, group_fd);
    return fd >= 0;
}

static int refuse_group(const struct opener *opener, const struct job_event *event)
{
    return reason_set(opener->reason, -E2BIG,
                      "the group of %s is too large for the PMU, or mixes PMUs: %s does not fit. Split it",
                      leader_of(opener)->name, event->name);
}

static int mark_unsupported(const struct opener *opener, struct job_event *event, const char *why)
{
    if (!opener->options->skip_unsupported)
        return reason_set(opener->reason, -EOPNOTSUPP, "cannot open %s: %s", event->name, why);
    event->unsupported = strdup(why);
    return event->unsupported ? 0 : reason_set(opener->reason, -ENOMEM, "%m");
}

/* Finds out what the kernel disliked. Returns 0 if the job can go on without the event. */
static int explain(const struct opener *opener, struct job_event *event, const struct place *place,
                   int group_fd, int error)
{
    struct perf_event_attr plain = event->attr;
    plain.inherit = plain.inherit_stat = 0;
    if (error == -EINVAL && event->attr.inherit && event->attr.sample_type & PERF_SAMPLE_READ &&
        can_open(opener, event, plain, place, -1))
        return reason_set(opener->reason, error,
                          "this kernel cannot sample the values of %s (:S) and follow children too: use "
                          "--no-inherit",
                          event->name);
    if ((error == -EINVAL || error == -ENOSPC || error == -E2BIG) && group_fd >= 0 &&
        can_open(opener, event, event->attr, place, -1))
        return refuse_group(opener, event);
    bool lacking =
        error == -ENOENT || error == -EOPNOTSUPP || error == -ENODEV || error == -ENXIO || error == -EINVAL;
    if (!lacking || !opener->options->skip_unsupported || event->n_fds > 0)
        return error;
    return mark_unsupported(opener, event, opener->reason->text);
}

static void set_start(const struct opener *opener, struct job_event *event, const struct place *place,
                      bool leads)
{
    bool on_exec =
        place->thread && !event->never_on &&
        (event->always_on ? opener->target->only_workload : opener->enabling == JOB_ENABLE_ON_EXEC);
    event->attr.disabled = leads && (on_exec || !event->always_on);
    event->attr.enable_on_exec = leads && on_exec;
}

static void truncate_group(const struct opener *opener, size_t n_fds)
{
    for (struct job_event *event = opener->begin; event < opener->end; event++)
        while (event->n_fds > n_fds)
            close(event->fds[--event->n_fds].fd);
}

/* Returns the leader's fd, or -ENODATA if no event is supported. */
static int open_members(const struct opener *opener, const struct place *place)
{
    int group_fd = -1;
    for (struct job_event *event = opener->begin; event < opener->end; event++) {
        if (event->unsupported)
            continue;
        set_start(opener, event, place, group_fd < 0);
        int fd = open_event(opener, event, &event->attr, place, group_fd);
        if (fd < 0) {
            if (place->cgroup >= 0 && job_cgroup_is_removed(&opener->target->cgroups[place->cgroup]))
                return -ESRCH;
            int r = fd == -ESRCH ? fd : explain(opener, event, place, group_fd, fd);
            if (r < 0)
                return r;
            continue;
        }
        struct job_event_fd *made = &event->fds[event->n_fds++];
        *made = (struct job_event_fd){.fd = fd,
                                      .cpu = place->cpu,
                                      .pid = place->thread ? place->thread->pid : -1,
                                      .tid = place->thread ? place->thread->tid : -1,
                                      .event = event};
        if (opener->options->want_ids && ioctl(fd, PERF_EVENT_IOC_ID, &made->id) < 0)
            return reason_set(opener->reason, negative_errno(), "cannot identify %s: %m", event->name);
        group_fd = group_fd < 0 ? fd : group_fd;
    }
    return group_fd < 0 ? -ENODATA : group_fd;
}

/* A child forked while the group was half open has half a group, and the kernel refuses all reads. */
static bool was_inherited_in_part(const struct opener *opener, const struct place *place, int group_fd)
{
    const struct job_event *leader = leader_of(opener);
    if (!place->thread || opener->target->only_workload || !leader->attr.inherit || leader + 1 == opener->end)
        return false;
    size_t size = (3 + 3 * (size_t)(opener->end - leader)) * sizeof(uint64_t);
    AUTO(freep) void *values = malloc(size);
    return values && read(group_fd, values, size) < 0 && errno == ECHILD;
}

static int open_place(const struct opener *opener, const struct place *place)
{
    const struct job_event *leader = leader_of(opener);
    size_t before = leader ? leader->n_fds : 0;
    for (unsigned attempt = 0;; attempt++) {
        int fd = open_members(opener, place);
        bool gone = fd == -ESRCH || (place->thread && !job_task_is_alive(place->thread));
        if (gone || fd == -ENODATA) {
            truncate_group(opener, before);
            return 0;
        }
        if (fd < 0 || attempt == FORK_RETRIES || !was_inherited_in_part(opener, place, fd))
            return MIN(fd, 0);
        truncate_group(opener, before);
    }
}

static bool needs_counter(const struct job_event *event)
{
    return event->pmu && !event->unsupported && !event->system_wide &&
           event->attr.type != PERF_TYPE_SOFTWARE && event->attr.type != PERF_TYPE_TRACEPOINT;
}

/*
 * Arm's driver leaves a disabled leader out when it checks a group, and so accepts one that can never run. It
 * does count a leader that waits for an exec, so try that on this thread.
 */
static int check_group_fits(const struct opener *opener)
{
    size_t n_counters = 0, n_fds = 0;
    for (const struct job_event *event = opener->begin; event < opener->end; event++)
        n_counters += needs_counter(event);
    AUTO(freep) int *fds = n_counters > 1 ? calloc(n_counters, sizeof *fds) : NULL;
    const struct place self = {&(struct job_task){0}, -1, -1};
    int r = 0;
    for (const struct job_event *event = opener->begin; fds && r == 0 && event < opener->end; event++) {
        if (!needs_counter(event))
            continue;
        struct perf_event_attr attr = event->attr;
        attr.disabled = attr.enable_on_exec = n_fds == 0;
        int fd = open_event(opener, event, &attr, &self, n_fds ? fds[0] : -1);
        if (fd >= 0)
            fds[n_fds++] = fd;
        else if (n_fds > 0 && can_open(opener, event, attr, &self, -1))
            r = refuse_group(opener, event);
    }
    while (n_fds > 0)
        close(fds[--n_fds]);
    return r;
}

/* Package-wide PMUs name the CPUs that stand for them; one for a kind of core works only on its own. */
static struct cpulist cpus_of_group(const struct opener *opener)
{
    struct cpulist cpus = opener->target->cpus;
    /* A process may map its libraries on one CPU, and be sampled on another. */
    if (!opener->begin->spec && opener->begin->system_wide)
        cpulist_read(CPULIST_ONLINE, &cpus);
    for (const struct job_event *event = opener->begin; event < opener->end; event++) {
        if (event->unsupported || !event->pmu || event->pmu->all_cpus)
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(cpus.bits); i++)
            cpus.bits[i] &= event->pmu->cpus.bits[i];
    }
    return cpus;
}

static int open_places(const struct opener *opener)
{
    const struct job_target *target = opener->target;
    bool system_wide = false;
    for (const struct job_event *event = opener->begin; event < opener->end; event++)
        system_wide |= event->system_wide && !event->unsupported;
    bool on_threads = !system_wide && target->n_tasks > 0, on_cgroups = !system_wide && target->n_cgroups > 0;
    bool per_cpu = !on_threads || opener->options->per_cpu || target->cpus_given;
    size_t n_subjects = on_threads ? opener->n_threads : on_cgroups ? target->n_cgroups : 1;
    struct cpulist cpus = cpus_of_group(opener);

    for (struct job_event *event = opener->begin; event < opener->end; event++) {
        event->system_wide = system_wide;
        free(event->fds);
        event->fds = calloc(n_subjects * (per_cpu ? cpulist_count(&cpus) : 1) + 1, sizeof *event->fds);
        if (!event->fds)
            return reason_set(opener->reason, -ENOMEM, "%m");
    }
    int r = 0;
    for (size_t i = 0; r == 0 && i < n_subjects; i++) {
        struct place place = {on_threads ? &opener->threads[i] : NULL, -1, on_cgroups ? (int)i : -1};
        if (!per_cpu)
            r = open_place(opener, &place);
        while (r == 0 && per_cpu && (place.cpu = cpulist_next(&cpus, place.cpu + 1)) >= 0)
            r = open_place(opener, &place);
    }
    return r;
}

static int open_group(const struct opener *opener, struct job_events *events);

static int open_apart(const struct opener *group, struct job_events *events)
{
    truncate_group(group, 0);
    struct opener single = *group;
    int r = 0;
    for (; r == 0 && single.begin < group->end; single.begin++) {
        single.end = single.begin + 1;
        r = open_group(&single, events);
    }
    return r;
}

static int open_group(const struct opener *opener, struct job_events *events)
{
    int r = 0;
    for (struct job_event *event = opener->begin; r == 0 && event < opener->end; event++) {
        if (!event->spec || event->unsupported)
            continue;
        if (event->spec->unavailable)
            r = mark_unsupported(opener, event, event->spec->unavailable);
        else if (event->spec->kind != EVSPEC_PERF || !event->pmu)
            r = mark_unsupported(opener, event, "perfd counts it only for whole cgroups");
    }
    if (r == 0)
        r = check_group_fits(opener);
    if (r == 0)
        r = open_places(opener);
    if (r == -E2BIG && opener->end - opener->begin > 1 && opener->begin->spec->weak_group)
        return open_apart(opener, events);
    const struct job_event *leader = leader_of(opener);
    for (struct job_event *event = opener->begin; event < opener->end; event++)
        event->leader = (size_t)((leader && event > leader ? leader : event) - events->events);
    return r;
}

/* Moves on to the next group, if there is one. */
static bool next_group(struct opener *opener, const struct job_events *events)
{
    const struct job_event *last = events->events + events->n_events;
    if (opener->end == last)
        return false;
    opener->begin = opener->end++;
    while (opener->end < last && opener->end->leader == opener->begin->leader)
        opener->end++;
    return true;
}

int job_events_check_groups(struct job_events *events, struct reason *reason)
{
    struct opener opener = {.max_fd = INT_MAX, .reason = reason, .end = events->events};
    int r = 0;
    while (r == 0 && next_group(&opener, events))
        r = opener.begin->spec->weak_group ? 0 : check_group_fits(&opener);
    return r;
}

int job_events_open(struct job_events *events, const struct job *job,
                    const struct job_events_options *options, struct reason *reason)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return reason_set(reason, negative_errno(), "cannot read the limit on open files: %m");
    struct opener opener = {
        .target = job_target(job),
        .options = options,
        .enabling = job_enabling(job),
        .max_fd = (int)MIN(limit.rlim_cur - MIN(limit.rlim_cur / 4, SPARE_FDS), INT_MAX),
        .reason = reason,
        .end = events->events,
    };
    AUTO(hierarchy_release) struct hierarchy v1 = {0};
    if (opener.target->n_cgroups > 0 && hierarchy_find("perf_event", &v1, NULL) == 0)
        opener.v1_mount = v1.mount;
    int r = job_target_threads(opener.target, &opener.threads, &opener.n_threads);
    if (r < 0)
        return reason_set(reason, r, "cannot list the target's threads: %m");

    while (r == 0 && next_group(&opener, events))
        r = open_group(&opener, events);
    if (r < 0) {
        opener.begin = events->events;
        truncate_group(&opener, 0);
    }
    free(opener.threads);
    return r;
}
