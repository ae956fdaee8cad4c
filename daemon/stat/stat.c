/* io.perfd.Stat: the job behind perfctl stat. It decides when to read; counters.c and cgroups.c do the
 * reading. */

#include "daemon/engine/engine.h"
#include "daemon/stat/cgroups.h"
#include "daemon/stat/counters.h"
#include "lib/base/clock.h"
#include "lib/stat/wire.h"
#include "lib/varlink/members.h"

#define INTERVAL_MIN_NS NS_PER_MS

struct stat_job {
    struct daemon *daemon;
    struct job *job;
    struct json_object *parameters;
    bool inherit, per_cpu, by_cgroup, delayed;
    uint64_t interval_ns, intervals_left; /* 0 for none, and for no limit */

    const char *mount;
    struct snapshot *running; /* until the job starts */
    struct selection selection;
    struct job_events events;
    struct counters *counters; /* or else: */
    struct cgroup_counts *cgroups;

    struct stat_table table;
    struct event *timer;
    struct work reading;
    int read_result;
    uint64_t begun_ns, read_ns, due_ns; /* `begun_ns` is 0 until the clock starts */
    bool ready, busy, replied, finishing, complete;
};

static void on_finish(void *context);

static void read_table(void *context)
{
    struct stat_job *stat = context;
    stat->read_result =
        stat->counters ? counters_read(stat->counters, &stat->table) : cgroup_counts_read(stat->cgroups);
}

static void send_table(void *context)
{
    struct stat_job *stat = context;
    struct call *call = job_call(stat->job);
    stat->busy = false;
    if (stat->read_result < 0) {
        job_fail(stat->job, stat->read_result, "cannot read the counts: %m");
    } else if (call) {
        stat_wire_write(call_begin_reply(call, REPLY_CONTINUES), &stat->table, !stat->replied,
                        stat->read_result > 0);
        call_end_reply(call);
        stat->replied = true;
    }
    if (stat->finishing)
        on_finish(stat);
}

static void take_reading(struct stat_job *stat)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    stat->table.time_ns = stat->begun_ns ? now - stat->begun_ns : 0;
    stat->table.span_ns = stat->begun_ns ? now - stat->read_ns : 0;
    stat->read_ns = now;
    stat->busy = true;
    if (stat->counters && counters_may_stall(stat->counters)) {
        stat->reading = (struct work){.run = read_table, .done = send_table, .context = stat};
        workers_submit(stat->daemon->workers, &stat->reading);
        return;
    }
    read_table(stat);
    send_table(stat);
}

/* If the client is behind, this interval is joined to the next, so nothing is lost and nothing piles up. */
static bool take_interval(struct stat_job *stat)
{
    if (stat->busy || job_ending(stat->job) != JOB_RUNNING || !call_flush(job_call(stat->job)))
        return false;
    take_reading(stat);
    return true;
}

/* Intervals keep to a grid, and so do not drift. */
static void schedule_interval(struct stat_job *stat)
{
    event_base_update_cache_time(stat->daemon->base);
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    stat->due_ns += stat->interval_ns;
    if (stat->due_ns < now)
        stat->due_ns = now + stat->interval_ns - (now - stat->due_ns) % stat->interval_ns;
    struct timeval span = clock_timeval(stat->due_ns - now + NS_PER_US);
    if (event_add(stat->timer, &span) < 0)
        job_fail(stat->job, -ENOMEM, "%m");
}

static void on_interval(int fd, short what, void *context)
{
    struct stat_job *stat = context;
    if (take_interval(stat) && stat->intervals_left > 0 && --stat->intervals_left == 0) {
        stat->complete = true;
        job_stop(stat->job);
    } else {
        schedule_interval(stat);
    }
}

static void start_clock(struct stat_job *stat)
{
    stat->begun_ns = stat->read_ns = stat->due_ns = clock_ns(CLOCK_MONOTONIC);
    if (stat->interval_ns)
        schedule_interval(stat);
}

static int on_enable(void *context, const char *event, bool enabled)
{
    struct stat_job *stat = context;
    bool begun = stat->begun_ns;
    int r = stat->counters ? job_events_enable(&stat->events, event, enabled)
                           : cgroup_counts_enable(stat->cgroups, event, enabled);
    if (!begun && enabled)
        start_clock(stat);
    if (begun && stat->interval_ns) /* as perf does */
        take_interval(stat);
    return r;
}

static void on_evlist(void *context, char option, struct buffer *out)
{
    struct stat_job *stat = context;
    job_events_describe(&stat->events, option, out);
}

static void on_finish(void *context)
{
    struct stat_job *stat = context;
    stat->finishing = true;
    event_del(stat->timer);
    if (stat->busy)
        return;
    if (stat->complete || !stat->ready || !job_call(stat->job) || job_ending(stat->job) == JOB_FAILED) {
        stat->finishing = false;
        job_finish(stat->job, NULL);
        return;
    }
    stat->complete = true;
    take_reading(stat);
}

static void on_ready(void *context)
{
    struct stat_job *stat = context;
    stat->ready = true;
    job_ready(stat->job);
    if (!stat->delayed && job_enabling(stat->job) != JOB_ENABLE_NOW && job_ending(stat->job) == JOB_RUNNING)
        start_clock(stat);
}

static int add_columns(struct stat_table *table, const struct evlist *list)
{
    int r = 0;
    for (const struct evspec *spec = list->events; r == 0 && spec < list->events + list->n_events; spec++) {
        struct stat_event event = {spec->name, (char *)spec->unit, spec->scale, .type = PERF_TYPE_MAX};
        if (spec->n_pmus > 0) {
            event.type = spec->pmus[0].attr.type;
            event.config = spec->pmus[0].attr.config;
        }
        r = stat_table_add_event(table, &event);
    }
    return r;
}

static int check_target(const struct stat_job *stat, struct reason *reason)
{
    const struct job_target *target = job_target(stat->job);
    if (target->n_cgroups > 0)
        return reason_set(reason, -EINVAL, "stat takes cgroups as its own parameters, not as the job's");
    if (target->n_tasks > 0 && (stat->by_cgroup || stat->per_cpu || target->cpus_given))
        return reason_set(reason, -EINVAL, "counts of tasks cannot be divided by cgroup or CPU");
    return 0;
}

static int on_open(void *context, struct reason *reason)
{
    struct stat_job *stat = context;
    const char *text = member_string(stat->parameters, "events");
    int r = check_target(stat, reason);
    if (r == 0)
        r = job_events_parse(&stat->events, text, reason);
    if (r == 0 && stat->by_cgroup)
        r = selection_parse(&stat->selection, stat->parameters, stat->mount, stat->running, reason);
    if (r < 0)
        return r;
    if (add_columns(&stat->table, &stat->events.list) < 0 ||
        (stat->per_cpu && stat_table_set_cpus(&stat->table, &job_target(stat->job)->cpus) < 0))
        return reason_set(reason, -ENOMEM, "%m");
    if (!stat->by_cgroup)
        return counters_new(&stat->events, stat->job, stat->inherit, &stat->table, &stat->counters, reason);

    r = job_events_check_groups(&stat->events, reason);
    if (r < 0)
        return r;
    struct cgroup_counts_options options = {
        text, &stat->events.list, &stat->selection, stat->running, &stat->table, on_ready, stat};
    r = cgroup_counts_new(stat->job, &options, &stat->cgroups);
    return r < 0 ? reason_set(reason, r, "%m") : 0;
}

static int on_start(void *context, struct reason *reason)
{
    struct stat_job *stat = context;
    snapshot_unrefp(&stat->running);
    stat->running = NULL;
    stat->timer = evtimer_new(stat->daemon->base, on_interval, stat);
    int r = !stat->timer    ? -ENOMEM
            : stat->cgroups ? cgroup_counts_start(stat->cgroups, stat->daemon)
                            : job_events_adopt(&stat->events, stat->job);
    if (r < 0)
        return reason_set(reason, r, "cannot start counting: %m");
    if (stat->counters)
        on_ready(stat);
    return 0;
}

static void on_free(void *context)
{
    struct stat_job *stat = context;
    if (stat->timer)
        event_free(stat->timer);
    cgroup_counts_free(stat->cgroups);
    counters_free(stat->counters);
    job_events_release(&stat->events);
    selection_release(&stat->selection);
    snapshot_unrefp(&stat->running);
    stat_table_release(&stat->table);
    json_object_put(stat->parameters);
    free(stat);
}

static const struct job_type stat_type = {
    .name = "stat",
    .open = on_open,
    .start = on_start,
    .enable = on_enable,
    .evlist = on_evlist,
    .finish = on_finish,
    .free = on_free,
};

static void handle_run(struct call *call, struct json_object *parameters, void *context)
{
    struct daemon *daemon = context;
    int64_t interval_ns = member_int64(parameters, "intervalNs");
    if (interval_ns != 0 && interval_ns < (int64_t)INTERVAL_MIN_NS) {
        call_fail(call, -EINVAL, "an interval must be at least 1 ms");
        return;
    }
    struct stat_job *stat = malloc(sizeof *stat);
    if (!stat) {
        call_fail(call, -ENOMEM, "%m");
        return;
    }
    struct json_object *job = json_object_object_get(parameters, "job");
    *stat = (struct stat_job){
        .daemon = daemon,
        .parameters = json_object_get(parameters),
        .inherit = !member_flag(parameters, "noInherit"),
        .per_cpu = member_flag(parameters, "perCpu"),
        .by_cgroup = json_object_object_get(parameters, "cgroups") ||
                     json_object_object_get(parameters, "cgroupPatterns"),
        .delayed = member_int64(job, "delayNs") > 0,
        .interval_ns = (uint64_t)interval_ns,
        .intervals_left = member_uint64(parameters, "intervalCount"),
        .mount = engine_mount(daemon->engine),
    };
    int r = stat->by_cgroup ? engine_snapshot(daemon->engine, 0, &stat->running) : 0;
    if (r < 0) {
        call_fail(call, r, "cannot read the counts: %m");
        on_free(stat);
        return;
    }
    job_new(daemon, call, parameters, &stat_type, stat, &stat->job);
}

static const struct method methods[] = {{"Run", handle_run, true}, {0}};

static const struct interface interface = {
    "io.perfd.Stat",
    "# Counts events for tasks, CPUs or cgroups, as perf stat does.\n"
    "interface io.perfd.Stat\n" JOB_TYPES STAT_WIRE_TYPES
    "# Needs `more`. Each reading holds what was counted since the one before.\n"
    "method Run(job: Job, events: string, cgroups: ?[]string, cgroupPatterns: ?[]string, perCpu: ?bool,\n"
    "  noInherit: ?bool, intervalNs: ?int, intervalCount: ?int)\n"
    "  -> (" JOB_REPLY_FIELDS ", reading: ?Reading)\n",
    methods,
};

static int start(struct daemon *daemon, struct reason *reason)
{
    int r = server_add_interface(daemon->server, &interface, daemon);
    return r < 0 ? reason_set(reason, r, "cannot serve %s: %m", interface.name) : 0;
}

const struct feature stat_feature = {.start = start};
