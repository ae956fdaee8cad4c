#include "daemon/stat/counters.h"

#include "daemon/jobs/cgroup.h"
#include "lib/base/clock.h"
#include "lib/base/map.h"

#define READ_FORMAT (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define EXIT_PATIENCE_NS (2 * NS_PER_S)
#define EXIT_RETRY_US 50
#define QUICK_READS_MAX 64

/* What read() gives for READ_FORMAT. */
struct group_values {
    uint64_t n, enabled_ns, running_ns, counts[];
};

/* One group on one thread, CPU or cgroup. */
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

static int add_cgroup(struct job_target *target, struct stat_table *table, struct map *seen, const char *name,
                      const char *path, const char *mount, struct reason *reason)
{
    if (map_get(seen, name, strlen(name) + 1))
        return 0;
    struct job_cgroup cgroup = {.fd = -1, .path = strdup(path)};
    int r = cgroup.path ? job_cgroup_resolve(&cgroup, mount, reason) : reason_set(reason, -ENOMEM, "%m");
    if (r < 0) {
        job_cgroup_release(&cgroup);
        return r == -ENOENT || r == -ENODEV ? 0 : r;
    }
    target->cgroups[target->n_cgroups++] = cgroup;
    if (map_put(seen, name, strlen(name) + 1, seen) < 0 || stat_table_add_cgroup(table, name) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    return 0;
}

static int add_cgroups(struct job_target *target, struct stat_table *table,
                       const struct counters_options *options, struct reason *reason)
{
    const struct selection *selection = options->selection;
    const struct snapshot *snapshot = options->snapshot;
    size_t most = selection->n_names + snapshot->n_rows;
    target->cgroups = calloc(most, sizeof *target->cgroups);
    if (!target->cgroups || stat_table_reset_cgroups(table, most) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    struct map seen = {0};
    int r = 0;
    for (size_t i = 0; r == 0 && i < selection->n_names; i++)
        r = add_cgroup(target, table, &seen, selection->names[i].name, selection->names[i].path ?: "/",
                       options->mount, reason);
    for (size_t i = 0; r == 0 && i < snapshot->n_rows; i++) {
        const char *path = snapshot->rows[i].cgroup->path;
        if (!snapshot->rows[i].removed_ns && selection_has_pattern_for(selection, path))
            r = add_cgroup(target, table, &seen, stat_cgroup_name(path), path, options->mount, reason);
    }
    map_clear(&seen, NULL);
    return r < 0 || target->n_cgroups > 0 ? r : reason_set(reason, -ENOENT, "no cgroup matches");
}

static int open_events(struct job_events *events, const struct job *job,
                       const struct counters_options *options, struct stat_table *table,
                       struct reason *reason)
{
    struct job_target target = *job_target(job);
    for (struct job_event *event = events->events; event < events->events + events->n_events; event++) {
        event->attr.read_format = READ_FORMAT;
        event->attr.inherit = options->inherit && target.n_tasks > 0 && !event->system_wide;
        event->attr.sample_period = event->attr.freq = event->attr.precise_ip = 0;
        event->attr.sample_type = 0;
    }
    struct job_events_options how = {.skip_unsupported = true, .target = &target};
    if (!options->selection)
        return job_events_open(events, job, &how, reason);

    int r = add_cgroups(&target, table, options, reason);
    if (r == 0)
        r = job_events_open(events, job, &how, reason);
    for (size_t i = 0; i < target.n_cgroups; i++)
        job_cgroup_release(&target.cgroups[i]);
    free(target.cgroups);
    return r;
}

static int add_cpus(struct stat_table *table, const struct cpulist *cpus)
{
    table->cpus = calloc(cpulist_count(cpus), sizeof *table->cpus);
    if (!table->cpus)
        return -ENOMEM;
    CPULIST_FOREACH (cpu, cpus)
        table->cpus[table->n_cpus++] = cpu;
    return 0;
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
        if (table->by_cgroup && fd->cgroup < 0)
            continue;
        size_t cpu = 0;
        while (cpu + 1 < table->n_cpus && table->cpus[cpu] != fd->cpu)
            cpu++;
        struct group_values *last = calloc(1, values_size(n_members));
        if (!last)
            return -ENOMEM;
        last->n = n_members;
        size_t row = (size_t)MAX(fd->cgroup, 0) * MAX(table->n_cpus, 1) + cpu;
        counters->groups[counters->n_groups++] = (struct group){leader, fd, row, last};
    }
    return r;
}

DEFINE_CLEANUP(struct counters *, counters_free)

int counters_new(struct job_events *events, const struct job *job, const struct counters_options *options,
                 struct stat_table *table, struct counters **counters, struct reason *reason)
{
    int r = open_events(events, job, options, table, reason);
    if (r < 0)
        return r;
    AUTO(counters_freep) struct counters *made = calloc(1, sizeof *made);
    if (!made)
        return reason_set(reason, -ENOMEM, "%m");
    made->events = events;
    made->on_tasks = job_target(job)->n_tasks > 0;
    made->values = malloc(values_size(events->n_events));
    r = !made->values ? -ENOMEM : options->per_cpu ? add_cpus(table, &job_target(job)->cpus) : 0;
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
        /* The kernel's times for cgroup events can stand still or jump. Software always runs. */
        uint32_t type = table->events[i % table->n_events].type;
        if (table->by_cgroup && (type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT))
            cell->enabled_ns = cell->running_ns = table->span_ns;
        cell->count = stat_scale(cell->count, cell->enabled_ns, cell->running_ns);
    }
    return 0;
}
