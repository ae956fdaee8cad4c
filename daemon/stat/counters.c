#include "daemon/stat/counters.h"

#include "lib/base/clock.h"

#define READ_FORMAT (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define EXIT_PATIENCE_NS (2 * NS_PER_S)
#define EXIT_RETRY_US 50
#define QUICK_READS_MAX 64

/* What read() gives for READ_FORMAT. */
struct group_values {
    uint64_t n, enabled_ns, running_ns, counts[];
};

/* One group on one thread or CPU. */
struct group {
    const struct job_event *leader;
    const struct job_event_fd *fd;
    size_t row;
    struct group_values *last;
};

struct counters {
    const struct job_events *events;
    struct group *groups;
    size_t n_groups, capacity;
    struct group_values *values;
    bool on_tasks, has_inherited_group;
};

static size_t values_size(size_t n_events)
{
    return sizeof(struct group_values) + n_events * sizeof(uint64_t);
}

static int open_events(struct job_events *events, const struct job *job, bool inherit, struct reason *reason)
{
    for (struct job_event *event = events->events; event < events->events + events->n_events; event++) {
        event->attr.read_format = READ_FORMAT;
        event->attr.inherit = inherit && job_target(job)->n_tasks > 0 && !event->system_wide;
        event->attr.sample_period = event->attr.freq = event->attr.precise_ip = 0;
        event->attr.sample_type = 0;
    }
    return job_events_open(events, job, &(struct job_events_options){.skip_unsupported = true}, reason);
}

static int add_groups(struct counters *counters, const struct job_event *leader,
                      const struct stat_table *table)
{
    const struct job_events *events = counters->events;
    size_t n_members = 0;
    for (const struct job_event *event = leader; event < events->events + events->n_events; event++)
        n_members += event->leader == leader->leader && !event->unsupported;
    counters->has_inherited_group |= n_members > 1 && leader->attr.inherit;
    int r = array_reserve(&counters->groups, &counters->capacity, counters->n_groups + leader->n_fds,
                          sizeof *counters->groups);
    for (const struct job_event_fd *fd = leader->fds; r == 0 && fd < leader->fds + leader->n_fds; fd++) {
        struct group_values *last = calloc(1, values_size(n_members));
        if (!last)
            return -ENOMEM;
        last->n = n_members;
        size_t row = (size_t)MAX(stat_table_find_cpu(table, fd->cpu), 0);
        counters->groups[counters->n_groups++] = (struct group){leader, fd, row, last};
    }
    return r;
}

DEFINE_CLEANUP(struct counters *, counters_free)

int counters_new(struct job_events *events, const struct job *job, bool inherit,
                 const struct stat_table *table, struct counters **counters, struct reason *reason)
{
    int r = open_events(events, job, inherit, reason);
    if (r < 0)
        return r;
    AUTO(counters_freep) struct counters *made = calloc(1, sizeof *made);
    if (!made)
        return reason_set(reason, -ENOMEM, "%m");
    made->events = events;
    made->on_tasks = job_target(job)->n_tasks > 0;
    made->values = malloc(values_size(events->n_events));
    r = made->values ? 0 : -ENOMEM;
    for (size_t i = 0; r == 0 && i < events->n_events; i++) {
        const struct job_event *event = &events->events[i];
        table->events[event->spec - events->list.events].supported |= !event->unsupported;
        if (event->leader == i && !event->unsupported)
            r = add_groups(made, event, table);
    }
    if (r < 0)
        return reason_set(reason, r, "%m");
    *counters = TAKE(made);
    return 0;
}

void counters_free(struct counters *counters)
{
    if (!counters)
        return;
    for (size_t i = 0; i < counters->n_groups; i++)
        free(counters->groups[i].last);
    free(counters->groups);
    free(counters->values);
    free(counters);
}

bool counters_may_stall(const struct counters *counters)
{
    return counters->n_groups > QUICK_READS_MAX || counters->has_inherited_group;
}

/* Returns how far `last` moved. While a child's counts pass to its parent, a read can miss them. */
static uint64_t advance(uint64_t *last, uint64_t now)
{
    uint64_t step = now > *last ? now - *last : 0;
    *last += step;
    return step;
}

static void add_group(const struct counters *counters, struct group *group, const struct group_values *values,
                      struct stat_cell *row)
{
    const struct job_events *events = counters->events;
    uint64_t enabled_ns = advance(&group->last->enabled_ns, values->enabled_ns);
    uint64_t running_ns = advance(&group->last->running_ns, values->running_ns);
    const struct job_event *event = group->leader;
    for (size_t i = 0; i < group->last->n; i++, event++) {
        while (event->unsupported)
            event++;
        struct stat_cell *cell = &row[event->spec - events->list.events];
        cell->absent = false;
        /* A count without its time would be scaled to nothing, so it waits for the next reading. */
        if (running_ns > 0 || !counters->on_tasks)
            cell->count += advance(&group->last->counts[i], values->counts[i]);
        cell->running_ns += running_ns;
        /* A task is enabled on every kind of core at once, but runs on one of them. */
        bool repeated = counters->on_tasks && !event->system_wide && cell->enabled_ns > 0 &&
                        group->leader->pmu != group->leader->spec->pmus;
        cell->enabled_ns += repeated ? 0 : enabled_ns;
    }
}

/*
 * The kernel refuses to read a group while an exiting child's copy is half taken apart. It gives nothing for
 * a pinned group that lost its counters. Either way the last values stand.
 */
static const struct group_values *read_group(const struct counters *counters, const struct group *group,
                                             uint64_t deadline_ns)
{
    size_t size = values_size(group->last->n);
    ssize_t got;
    while ((got = read(group->fd->fd, counters->values, size)) < 0 && errno == ECHILD &&
           clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        usleep(EXIT_RETRY_US);
    return got == (ssize_t)size ? counters->values : group->last;
}

int counters_read(struct counters *counters, struct stat_table *table)
{
    int r = stat_table_clear(table);
    if (r < 0)
        return r;
    size_t n_cells = stat_table_rows(table) * table->n_events;
    for (size_t i = 0; i < n_cells; i++)
        table->cells[i].absent = table->n_cpus > 0;
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + EXIT_PATIENCE_NS;
    for (struct group *group = counters->groups; group < counters->groups + counters->n_groups; group++)
        add_group(counters, group, read_group(counters, group, deadline_ns),
                  &table->cells[group->row * table->n_events]);
    for (size_t i = 0; i < n_cells; i++) {
        struct stat_cell *cell = &table->cells[i];
        cell->count = stat_scale(cell->count, cell->enabled_ns, cell->running_ns);
    }
    return 0;
}
