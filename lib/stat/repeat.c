#include "lib/stat/repeat.h"

#include <math.h>
#include <string.h>

struct cell_moments {
    struct stat_moments count, enabled_ns, running_ns;
};

struct cgroup_moments {
    size_t n_cells;
    struct cell_moments cells[];
};

/* Welford's method. */
static void moments_add(struct stat_moments *moments, uint64_t value)
{
    double step = (double)value - moments->mean;
    moments->mean += step / (double)++moments->n;
    moments->squares += step * ((double)value - moments->mean);
}

double stat_moments_noise(const struct stat_moments *moments)
{
    if (moments->n < 2 || moments->mean <= 0)
        return 0;
    return 100 * sqrt(moments->squares / (double)(moments->n - 1) / (double)moments->n) / moments->mean;
}

static uint64_t rounded(const struct stat_moments *moments)
{
    return moments->mean < 0x1p63 ? (uint64_t)(moments->mean + 0.5) : INT64_MAX;
}

static int add_cgroup(struct stat_repeat *repeat, const char *name, const struct stat_cell *cells,
                      size_t n_cells)
{
    struct cgroup_moments *moments = map_get(&repeat->cgroups, name, strlen(name) + 1);
    if (!moments) {
        moments = calloc(1, sizeof *moments + n_cells * sizeof *moments->cells);
        if (!moments || map_put(&repeat->cgroups, name, strlen(name) + 1, moments) < 0) {
            free(moments);
            return -ENOMEM;
        }
        moments->n_cells = n_cells;
    }
    if (moments->n_cells != n_cells)
        return -EINVAL;
    for (size_t i = 0; i < n_cells; i++) {
        if (cells[i].absent)
            continue;
        moments_add(&moments->cells[i].enabled_ns, cells[i].enabled_ns);
        moments_add(&moments->cells[i].running_ns, cells[i].running_ns);
        if (cells[i].running_ns > 0) /* a run in which it was not counted is no zero */
            moments_add(&moments->cells[i].count, cells[i].count);
    }
    return 0;
}

int stat_repeat_add(struct stat_repeat *repeat, const struct stat_table *table)
{
    moments_add(&repeat->elapsed_ns, table->span_ns);
    int r = 0;
    for (size_t i = 0; r == 0 && i < (table->by_cgroup ? table->n_cgroups : 1); i++)
        r = add_cgroup(repeat, table->by_cgroup ? table->cgroups[i] : "", stat_table_row(table, i, 0),
                       MAX(table->n_cpus, 1) * table->n_events);
    return r;
}

int stat_repeat_average(const struct stat_repeat *repeat, struct stat_table *table)
{
    int r = table->by_cgroup ? stat_table_reset_cgroups(table, map_size(&repeat->cgroups)) : 0;
    for (struct map_entry *at = repeat->cgroups.head; r == 0 && table->by_cgroup && at; at = map_next(at))
        r = stat_table_add_cgroup(table, map_key(at));
    if (r == 0)
        r = stat_table_clear(table);
    if (r < 0)
        return r;

    table->span_ns = table->time_ns = rounded(&repeat->elapsed_ns);
    struct stat_cell *cell = table->cells;
    for (struct map_entry *at = repeat->cgroups.head; at; at = map_next(at)) {
        const struct cgroup_moments *moments = map_value(at);
        if (moments->n_cells != MAX(table->n_cpus, 1) * table->n_events)
            return -EINVAL;
        for (const struct cell_moments *own = moments->cells; own < moments->cells + moments->n_cells; own++)
            *cell++ = (struct stat_cell){
                .count = rounded(&own->count),
                .enabled_ns = rounded(&own->enabled_ns),
                .running_ns = rounded(&own->running_ns),
                .noise = (float)stat_moments_noise(&own->count),
                .absent = own->enabled_ns.n == 0,
            };
    }
    return 0;
}

void stat_repeat_release(struct stat_repeat *repeat)
{
    map_clear(&repeat->cgroups, free);
}
