#include "lib/stat/table.h"

#include <string.h>

int stat_table_add_event(struct stat_table *table, const struct stat_event *event)
{
    struct stat_event *events = reallocarray(table->events, table->n_events + 1, sizeof *events);
    if (!events)
        return -ENOMEM;
    table->events = events;
    struct stat_event *added = &events[table->n_events++];
    *added = *event;
    added->name = strdup(event->name);
    added->unit = strdup(event->unit);
    return added->name && added->unit ? 0 : -ENOMEM;
}

int stat_table_set_cpus(struct stat_table *table, const struct cpulist *cpus)
{
    table->cpus = calloc(cpulist_count(cpus), sizeof *table->cpus);
    if (!table->cpus)
        return -ENOMEM;
    CPULIST_FOREACH (cpu, cpus)
        table->cpus[table->n_cpus++] = cpu;
    return 0;
}

static int compare_cpus(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

ssize_t stat_table_find_cpu(const struct stat_table *table, int cpu)
{
    if (table->n_cpus == 0)
        return 0;
    const int *found = bsearch(&cpu, table->cpus, table->n_cpus, sizeof cpu, compare_cpus);
    return found ? found - table->cpus : -1;
}

static void free_cgroups(struct stat_table *table)
{
    while (table->n_cgroups > 0)
        free(table->cgroups[--table->n_cgroups]);
    free(TAKE(table->cgroups));
}

int stat_table_reset_cgroups(struct stat_table *table, size_t capacity)
{
    free_cgroups(table);
    table->by_cgroup = true;
    table->cgroups = calloc(capacity + 1, sizeof *table->cgroups);
    return table->cgroups ? 0 : -ENOMEM;
}

int stat_table_add_cgroup(struct stat_table *table, const char *name)
{
    char *copy = strdup(name);
    if (!copy)
        return -ENOMEM;
    table->cgroups[table->n_cgroups++] = copy;
    return 0;
}

int stat_table_clear(struct stat_table *table)
{
    size_t n_cells = stat_table_rows(table) * table->n_events;
    int r = array_reserve(&table->cells, &table->cell_capacity, n_cells + 1, sizeof *table->cells);
    if (r == 0)
        memset(table->cells, 0, n_cells * sizeof *table->cells);
    return r;
}

void stat_table_release(struct stat_table *table)
{
    for (size_t i = 0; i < table->n_events; i++) {
        free(table->events[i].name);
        free(table->events[i].unit);
    }
    free_cgroups(table);
    free(table->events);
    free(table->cpus);
    free(table->cells);
    *table = (struct stat_table){0};
}

uint64_t stat_scale(uint64_t count, uint64_t enabled_ns, uint64_t running_ns)
{
    if (running_ns == 0)
        return 0;
    if (running_ns >= enabled_ns)
        return count;
    unsigned __int128 scaled = (unsigned __int128)count * enabled_ns / running_ns;
    return scaled > UINT64_MAX ? UINT64_MAX : (uint64_t)scaled;
}
