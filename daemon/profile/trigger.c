#include "daemon/profile/trigger.h"

#include <sys/ioctl.h>

#include "lib/base/clock.h"

static bool is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static void configure(struct perf_event_attr *attr, unsigned frequency)
{
    if (attr->type == PERF_TYPE_TRACEPOINT) {
        attr->freq = 0;
        attr->sample_period = 1;
    } else if (attr->sample_period == 0) {
        attr->freq = 1;
        attr->sample_freq = frequency;
    }
    attr->disabled = 1;
    /* Else an idle CPU, which has no ticks, reaches the limit of samples for each tick and is throttled. */
    attr->exclude_idle = is_clock(attr);
    attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
    /* The kernel gives BPF the stack of a precise event only if it has collected that itself. */
    attr->sample_type = attr->precise_ip ? PERF_SAMPLE_CALLCHAIN : 0;
}

static int parse(struct trigger *trigger, const char *text, unsigned frequency, struct reason *reason)
{
    evlist_release(&trigger->list);
    int r = evlist_parse(&trigger->list, text, reason);
    if (r < 0)
        return r;
    struct evspec *event = &trigger->list.events[0];
    if (trigger->list.n_events != 1)
        return reason_set(reason, -EINVAL, "a profile has one event, and '%s' names %zu", text,
                          trigger->list.n_events);
    if (event->unavailable)
        return reason_set(reason, -EOPNOTSUPP, "cannot sample %s: %s", event->name, event->unavailable);
    if (event->n_pmus == 0 || event->host_wide)
        return reason_set(reason, -EINVAL, "%s can be counted, but not sampled", event->name);
    for (size_t i = 0; i < event->n_pmus; i++)
        configure(&event->pmus[i].attr, frequency);

    const struct perf_event_attr *attr = &event->pmus[0].attr;
    trigger->measures_time = is_clock(attr);
    trigger->period_ns = attr->freq       ? NS_PER_S / MIN(MAX(attr->sample_freq, 1), NS_PER_S)
                         : is_clock(attr) ? attr->sample_period
                                          : 0;
    if (trigger->period_ns && trigger->period_ns < NS_PER_S / TRIGGER_FREQUENCY_MAX)
        return reason_set(reason, -EINVAL, "%s asks for more than %d samples a second", text,
                          TRIGGER_FREQUENCY_MAX);
    return 0;
}

static bool can_sample(const struct evspec *event)
{
    const struct evspec_pmu *pmu = &event->pmus[0];
    AUTO(closep) int fd = evspec_open(event->name, &pmu->attr, 0, -1, -1, 0, NULL);
    return fd >= 0;
}

int trigger_choose(struct trigger *trigger, const char *event, unsigned frequency, struct reason *reason)
{
    if (event)
        return parse(trigger, event, frequency, reason);
    if (parse(trigger, "cycles", frequency, NULL) < 0 || !can_sample(trigger->list.events))
        return parse(trigger, "cpu-clock", frequency, reason);
    trigger->measures_time = true;
    return 0;
}

static int open_on(struct trigger *trigger, size_t pmu, int cpu, struct reason *reason)
{
    for (size_t i = 0; i < trigger->n_fds; i++)
        if (trigger->fds[i].cpu == cpu && trigger->fds[i].pmu == pmu)
            return 0;
    const struct evspec *event = trigger->list.events;
    if (array_reserve(&trigger->fds, &trigger->capacity, trigger->n_fds + 1, sizeof *trigger->fds) < 0)
        return reason_set(reason, -ENOMEM, "cannot sample %s: %m", event->name);
    AUTO(closep) int fd = evspec_open(event->name, &event->pmus[pmu].attr, -1, cpu, -1, 0, reason);
    if (fd < 0)
        return fd;
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, trigger->program_fd) < 0 || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
        return reason_set(reason, negative_errno(), "cannot attach the sampler to %s: %m", event->name);
    trigger->fds[trigger->n_fds++] = (struct trigger_fd){take_fd(&fd), cpu, pmu};
    return 0;
}

static int open_missing(struct trigger *trigger, struct reason *reason)
{
    struct cpulist online;
    int r = cpulist_read(CPULIST_ONLINE, &online);
    if (r < 0)
        return reason_set(reason, r, "cannot read " CPULIST_ONLINE ": %m");
    const struct evspec *event = trigger->list.events;
    for (size_t pmu = 0; pmu < event->n_pmus; pmu++)
        CPULIST_FOREACH (cpu, &online) {
            /* A program on a tracepoint runs on all CPUs, whichever it was attached on. */
            if (trigger_is_tracepoint(trigger) && trigger->n_fds)
                return 0;
            if (event->pmus[pmu].all_cpus || cpulist_has(&event->pmus[pmu].cpus, cpu))
                r = open_on(trigger, pmu, cpu, reason);
            if (r < 0)
                return r;
        }
    return 0;
}

int trigger_attach(struct trigger *trigger, int program_fd, struct reason *reason)
{
    trigger->program_fd = program_fd;
    return open_missing(trigger, reason);
}

void trigger_refresh(struct trigger *trigger)
{
    if (trigger->list.n_events == 0 || trigger_is_tracepoint(trigger))
        return;
    /* An event stops for good when its CPU goes offline, which shows only in its time standing still. */
    for (size_t i = trigger->n_fds; i-- > 0;) {
        struct trigger_fd *entry = &trigger->fds[i];
        uint64_t values[2];
        if (read(entry->fd, values, sizeof values) == sizeof values && values[1] != entry->enabled_ns) {
            entry->enabled_ns = values[1];
            continue;
        }
        close(entry->fd);
        *entry = trigger->fds[--trigger->n_fds];
    }
    open_missing(trigger, NULL);
}

void trigger_release(struct trigger *trigger)
{
    for (size_t i = 0; i < trigger->n_fds; i++)
        close(trigger->fds[i].fd);
    free(trigger->fds);
    evlist_release(&trigger->list);
    *trigger = (struct trigger){0};
}
