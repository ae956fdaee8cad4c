/* A job's events before and after they are open. Opening is in open.c. */

#include "daemon/jobs/events.h"

#include <sys/ioctl.h>

static struct job_event *append(struct job_events *events)
{
    struct job_event *grown = reallocarray(events->events, events->n_events + 1, sizeof *grown);
    if (!grown)
        return NULL;
    events->events = grown;
    grown[events->n_events] = (struct job_event){.leader = events->n_events, .owner = events};
    return &grown[events->n_events++];
}

/* A group is repeated on each PMU of its widest event. One with one PMU, such as software, joins each. */
static const struct evspec_pmu *pmu_beside(const struct evspec *spec, const struct evspec *widest,
                                           size_t index)
{
    if (spec->n_pmus == 0)
        return NULL;
    for (size_t i = 0; i < spec->n_pmus; i++)
        if (strcmp(spec->pmus[i].name, widest->pmus[index].name) == 0)
            return &spec->pmus[i];
    return &spec->pmus[MIN(index, spec->n_pmus - 1)];
}

static int add_group(struct job_events *events, const struct evspec *specs, size_t n_specs)
{
    const struct evspec *widest = specs;
    for (size_t i = 1; i < n_specs; i++)
        if (specs[i].n_pmus > widest->n_pmus)
            widest = &specs[i];
    for (size_t copy = 0; copy < MAX(widest->n_pmus, 1); copy++) {
        size_t leader = events->n_events;
        for (const struct evspec *spec = specs; spec < specs + n_specs; spec++) {
            struct job_event *event = append(events);
            if (!event)
                return -ENOMEM;
            event->name = spec->name;
            event->spec = spec;
            event->leader = leader;
            event->pmu = pmu_beside(spec, widest, copy);
            event->system_wide = spec->host_wide;
            if (event->pmu)
                event->attr = event->pmu->attr;
        }
    }
    return 0;
}

int job_events_parse(struct job_events *events, const char *text, struct reason *reason)
{
    const struct evlist *list = &events->list;
    int r = evlist_parse(&events->list, text, reason);
    for (size_t first = 0, end; r >= 0 && first < list->n_events; first = end) {
        for (end = first + 1; end < list->n_events && list->events[end].leader == first;)
            end++;
        if (add_group(events, &list->events[first], end - first) < 0)
            return reason_set(reason, -ENOMEM, "%m");
    }
    return MIN(r, 0);
}

int job_events_add(struct job_events *events, const char *name, const struct perf_event_attr *attr)
{
    struct job_event *event = append(events);
    if (!event)
        return -ENOMEM;
    event->name = name;
    event->attr = *attr;
    event->attr.size = sizeof *attr;
    return 0;
}

static void on_readable(void *context, int number)
{
    struct job_event_fd *fd = context;
    struct job_events *events = fd->event->owner;
    if (events->readable)
        events->readable(events->context, fd);
}

static void on_destroy(void *context, int number)
{
    struct job_event_fd *fd = context;
    struct job_events *events = fd->event->owner;
    if (events->closing)
        events->closing(events->context, fd);
    fd->fd = -1;
    fd->entry = NULL;
}

static int set_enabled(const struct job_event *event, bool enabled)
{
    for (size_t i = 0; i < event->n_fds; i++)
        if (event->fds[i].fd >= 0 &&
            ioctl(event->fds[i].fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
            return negative_errno();
    return 0;
}

int job_events_adopt(struct job_events *events, struct job *job)
{
    for (struct job_event *event = events->events; event < events->events + events->n_events; event++) {
        unsigned properties = FDSET_PERF_EVENT | (event->polled ? FDSET_POLLED : 0) |
                              (event->watched ? FDSET_POLLED | FDSET_OUTLIVES_WRITERS : 0);
        int r = 0;
        for (struct job_event_fd *fd = event->fds; r == 0 && fd < event->fds + event->n_fds; fd++)
            r = fdset_add(job_fds(job), fd->fd, properties,
                          &(struct fdset_hooks){on_readable, on_destroy, fd}, &fd->entry);
        /* No exec enables an event that belongs to a CPU. */
        if (r == 0 && event->system_wide && job_enabling(job) == JOB_ENABLE_ON_EXEC)
            r = set_enabled(event, true);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Backwards, so that a leader starts all its members at once. It stops them all, too. */
int job_events_enable(struct job_events *events, const char *name, bool enabled)
{
    bool found = !name;
    for (size_t i = events->n_events; i-- > 0;) {
        const struct job_event *event = &events->events[i];
        if (event->always_on || event->never_on ||
            (name ? strcmp(name, event->name) != 0 : !enabled && event->leader != i))
            continue;
        found = true;
        int r = set_enabled(event, enabled);
        if (r < 0)
            return r;
    }
    return found ? 0 : -ENOENT;
}

static void describe_attr(const struct perf_event_attr *attr, struct buffer *out)
{
    const struct {
        const char *name;
        unsigned long long value;
        bool hex;
    } fields[] = {
        {"type", attr->type},
        {"size", attr->size},
        {"config", attr->config, true},
        {"{ sample_period, sample_freq }", attr->sample_period},
        {"sample_type", attr->sample_type, true},
        {"read_format", attr->read_format, true},
        {"disabled", attr->disabled},
        {"inherit", attr->inherit},
        {"pinned", attr->pinned},
        {"exclude_user", attr->exclude_user},
        {"exclude_kernel", attr->exclude_kernel},
        {"exclude_hv", attr->exclude_hv},
        {"freq", attr->freq},
        {"enable_on_exec", attr->enable_on_exec},
        {"precise_ip", attr->precise_ip},
        {"exclude_guest", attr->exclude_guest},
        {"{ bp_addr, config1 }", attr->config1, true},
        {"{ bp_len, config2 }", attr->config2, true},
    };
    const char *separator = ": ";
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (!fields[i].value)
            continue;
        buffer_printf(out, fields[i].hex ? "%s%s: %#llx" : "%s%s: %llu", separator, fields[i].name,
                      fields[i].value);
        separator = ", ";
    }
}

void job_events_describe(const struct job_events *events, char option, struct buffer *out)
{
    for (size_t i = 0; i < events->n_events; i++) {
        const struct job_event *event = &events->events[i];
        bool leads = event->leader == i;
        bool continues = option == 'g' && i + 1 < events->n_events && event[1].leader == event->leader;
        buffer_printf(out, "%s%s", leads && continues ? "{" : "", event->name);
        if (option == 'v')
            describe_attr(&event->attr, out);
        if (option == 'F')
            buffer_printf(out, ": sample_%s=%llu", event->attr.freq ? "freq" : "period",
                          (unsigned long long)event->attr.sample_period);
        buffer_add_text(out, continues ? "," : option == 'g' && !leads ? "}\n" : "\n");
    }
}

void job_events_release(struct job_events *events)
{
    for (size_t i = 0; i < events->n_events; i++) {
        struct job_event *event = &events->events[i];
        for (size_t j = 0; j < event->n_fds; j++)
            closep(&event->fds[j].fd);
        free(event->fds);
        free(event->unsupported);
    }
    free(TAKE(events->events));
    events->n_events = 0;
    evlist_release(&events->list);
}
