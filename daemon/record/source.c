#include "daemon/record/source.h"

#include <inttypes.h>

#include "daemon/record/twins.h"
#include "lib/base/file.h"
#include "lib/events/host.h"
#include "lib/record/coresight.h"

#define MAX_SAMPLE_RATE "/proc/sys/kernel/perf_event_max_sample_rate"
#define WAKEUP_BYTES_MAX (256 << 10)

static bool is_trace(const struct job_event *event)
{
    return event->pmu && strcmp(event->pmu->name, CORESIGHT_PMU) == 0;
}

static enum sampling_role role_of(const struct job_events *events, const struct job_event *event)
{
    const struct job_event *leader = &events->events[event->leader];
    if (is_trace(event))
        return SAMPLING_TRACE;
    if (!leader->spec->leader_sampling)
        return SAMPLING_ALONE;
    return event == leader ? SAMPLING_LEADER : SAMPLING_MEMBER;
}

static int prepare_trace(struct source *source, struct job_event *event, const struct job_target *target,
                         bool per_cpu, struct reason *reason)
{
    if (source->trace_info.units)
        return reason_set(reason, -EINVAL, "a recording takes only one " CORESIGHT_PMU " event");
    if (source->sampling.overwrite)
        return reason_set(reason, -EINVAL, "--overwrite does not work with " CORESIGHT_PMU);
    struct coresight_request request = {HOST_DEVICES "/" CORESIGHT_PMU, event->spec->sink, &target->cpus,
                                        per_cpu};
    return coresight_prepare(&request, &event->attr, &source->trace_info, reason);
}

/* The kernel lowers its limit by itself when sampling takes too long, even below the default. */
static void limit_frequency(struct source *source, struct job_event *event)
{
    uint64_t limit;
    if (!event->attr.freq || file_read_number(AT_FDCWD, MAX_SAMPLE_RATE, &limit) < 0 ||
        event->attr.sample_freq <= limit)
        return;
    if (event->attr.sample_freq != INT64_MAX)
        buffer_printf(&source->notes,
                      "%s is sampled at %" PRIu64
                      " Hz, the most that the sysctl kernel.perf_event_max_sample_rate allows\n",
                      event->name, limit);
    event->attr.sample_freq = limit;
}

/*
 * At a switch between a parent and its child, the kernel trades their contexts and then trades the counts
 * back, pairing the events by their order, which differs between the two: each gets another event's count. An
 * event that is not inherited makes the contexts differ, and so stops the trade. Before Linux 6.2, hardware
 * events have a context of their own.
 */
static int add_anchors(struct job_events *events, size_t tracking)
{
    for (size_t i = 0; i <= tracking; i++) {
        const struct job_event model = events->events[i];
        uint32_t type = model.attr.type;
        bool hardware = model.pmu && !model.system_wide && !is_trace(&model) && type != PERF_TYPE_SOFTWARE &&
                        type != PERF_TYPE_TRACEPOINT && type != PERF_TYPE_BREAKPOINT;
        if (!hardware && i < tracking)
            continue;
        struct perf_event_attr attr = hardware ? model.pmu->attr : attrs_dummy();
        attr.sample_period = attr.freq = attr.precise_ip = 0;
        if (job_events_add(events, model.name, &attr) < 0)
            return -ENOMEM;
        events->events[events->n_events - 1].pmu = model.pmu;
        events->events[events->n_events - 1].never_on = hardware;
    }
    return 0;
}

static int add_side_events(struct source *source, const struct job_target *target, bool per_cpu)
{
    struct job_events *events = &source->events;
    struct perf_event_attr attr = attrs_tracking(&source->sampling);
    attr.context_switch = source->trace_info.units && per_cpu;
    source->tracking = events->n_events;
    if (job_events_add(events, "dummy:u", &attr) < 0)
        return -ENOMEM;

    /* It is in every ring, so it alone is polled. A task may map its code on any CPU and in any cgroup. */
    struct job_event *tracking = &events->events[source->tracking];
    tracking->always_on = tracking->polled = true;
    tracking->system_wide = target->n_tasks == 0 || target->cpus_given;
    if (source->has_twins && twins_add(events) < 0)
        return -ENOMEM;
    return source_counts_children(source) ? add_anchors(events, source->tracking) : 0;
}

static int open_events(struct source *source, const struct job *job, const char *names, bool per_cpu,
                       struct reason *reason)
{
    struct job_events *events = &source->events;
    const struct job_target *target = job_target(job);
    int r = job_events_parse(events, names, reason);
    for (struct job_event *event = events->events; r == 0 && event < events->events + events->n_events;
         event++) {
        attrs_set_sampling(&event->attr, &source->sampling, role_of(events, event));
        limit_frequency(source, event);
        if (event->spec->unavailable && strstr(event->spec->unavailable, CORESIGHT_PMU))
            r = reason_set(reason, -ENODEV,
                           "this host has no CoreSight: " CORESIGHT_PMU
                           " needs Arm hardware with trace units, and the kernel's coresight drivers");
        else if (is_trace(event))
            r = prepare_trace(source, event, target, per_cpu, reason);
    }
    if (r < 0)
        return r;
    if (add_side_events(source, target, per_cpu) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    return job_events_open(events, job, &(struct job_events_options){.per_cpu = per_cpu, .want_ids = true},
                           reason);
}

static int open_default_event(struct source *source, const struct job *job, bool per_cpu,
                              struct reason *reason)
{
    static const char *const choices[] = {"cycles:P", "cycles", "cpu-clock"};
    int r = -ENOENT;
    for (size_t i = 0; r < 0 && i < ARRAY_SIZE(choices); i++) {
        job_events_release(&source->events);
        source->notes.size = 0;
        r = open_events(source, job, choices[i], per_cpu, reason);
    }
    return r;
}

static int note_processes(struct source *source, const struct job_target *target, bool follow)
{
    source->all_processes = target->n_tasks == 0;
    source->before_exec = target->only_workload;
    for (size_t i = 0; i < target->n_tasks; i++)
        if (map_put(&source->pids, &target->tasks[i].pid, sizeof(pid_t), NULL) < 0)
            return -ENOMEM;
    if (follow && !source->all_processes)
        source->drain.pids = &source->pids;
    return 0;
}

static void follow_exits(struct source *source)
{
    int r = exits_new(&source->events, &source->exits);
    if (r < 0)
        buffer_printf(
            &source->notes,
            "-s records no counts: this kernel does not report a child's, and a kprobe for them failed (%s). "
            "Use --no-inherit\n",
            strerror(-r));
}

int source_open(struct source *source, const struct job *job, const struct record_request *request,
                struct reason *reason)
{
    const struct job_target *target = job_target(job);
    bool on_cpus = target->n_tasks == 0 || target->cpus_given, per_cpu = on_cpus || !request->per_thread;
    struct sampling *sampling = &source->sampling;
    *sampling = request->sampling;
    sampling->with_cpu |= on_cpus;
    sampling->inherit &= target->n_tasks > 0;
    sampling->reads_lost = attrs_kernel_reads_lost();
    sampling->wakeup_bytes = MIN(source_ring_size(request) / 4, WAKEUP_BYTES_MAX);
    if (request->switch_bytes)
        sampling->wakeup_bytes = MIN(sampling->wakeup_bytes, request->switch_bytes / 4 + 1);
    source->has_twins = source_counts_children(source) && exits_are_reported_by_kernel();

    int r = request->events ? open_events(source, job, request->events, per_cpu, reason)
                            : open_default_event(source, job, per_cpu, reason);
    if (r < 0)
        return r;
    for (size_t i = 0; i < source->tracking; i++) {
        const struct job_event *event = &source->events.events[i];
        source->samples_kernel |= !event->attr.exclude_kernel;
        source->trace = is_trace(event) ? event : source->trace;
    }
    if (source->events.events[source->tracking].n_fds == 0)
        return reason_set(reason, -ESRCH, "the target has ended");
    if (note_processes(source, target, request->switches_files) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    if (source_counts_children(source) && !source->has_twins)
        follow_exits(source);
    return source_map_rings(source, request, reason) ?: source_describe(source, request, reason);
}

void source_release(struct source *source)
{
    exits_free(source->exits);
    identifier_release(&source->identifier);
    drain_release(&source->drain);
    for (size_t i = 0; source->described && i <= source->tracking; i++)
        free(source->described[i].ids);
    free(source->described);
    perfdata_description_release(&source->description);
    job_events_release(&source->events);
    cs_etm_info_release(&source->trace_info);
    buffer_release(&source->notes);
    map_clear(&source->pids, NULL);
}
