/* What a stat job counted over one span of time: a row for each cgroup and CPU, a column for each event. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/basics.h"
#include "lib/base/cpulist.h"

struct stat_event {
    char *name, *unit;
    double scale;  /* count * scale is in `unit` */
    uint32_t type; /* as in perf_event_attr; these two choose the metric */
    uint64_t config;
    bool supported;
};

struct stat_cell {
    uint64_t count;                  /* scaled up to the enabled time */
    uint64_t enabled_ns, running_ns; /* with no running time, it was not counted */
    float noise;                     /* of repeated runs: the mean's standard error, in percent */
    bool absent;                     /* the event does not exist on that CPU, or for cgroups */
};

/* Zeroed is empty. It owns all that it points to. */
struct stat_table {
    struct stat_event *events;
    size_t n_events;
    bool by_cgroup;
    char **cgroups; /* raw bytes; an empty name is the whole host */
    size_t n_cgroups;
    int *cpus; /* none if they are added up */
    size_t n_cpus;

    struct stat_cell *cells; /* by cgroup, then CPU, then event */
    size_t cell_capacity;
    uint64_t time_ns, span_ns; /* the end of the span, from the start of the job; and its length */
};

static inline size_t stat_table_rows(const struct stat_table *table)
{
    return (table->by_cgroup ? table->n_cgroups : 1) * MAX(table->n_cpus, 1);
}

static inline struct stat_cell *stat_table_row(const struct stat_table *table, size_t cgroup, size_t cpu)
{
    return &table->cells[(cgroup * MAX(table->n_cpus, 1) + cpu) * table->n_events];
}

/* Copies the strings. */
int stat_table_add_event(struct stat_table *table, const struct stat_event *event);

int stat_table_set_cpus(struct stat_table *table, const struct cpulist *cpus);

/* Its place among the table's CPUs: 0 if they are added up, and -1 if it is not one of them. */
ssize_t stat_table_find_cpu(const struct stat_table *table, int cpu);

/* Drops the names, and makes room for that many new ones. */
int stat_table_reset_cgroups(struct stat_table *table, size_t capacity);
int stat_table_add_cgroup(struct stat_table *table, const char *name);

/* Makes zeroed cells for the present rows and columns. */
int stat_table_clear(struct stat_table *table);

/* Suits AUTO(). */
void stat_table_release(struct stat_table *table);

/* What a count would have been, had the event run for all of its enabled time. 0 if it never ran. */
uint64_t stat_scale(uint64_t count, uint64_t enabled_ns, uint64_t running_ns);
