/* The figure that perf shows beside a count: CPUs utilized, instructions per cycle, a rate. */
#pragma once

#include "lib/stat/table.h"

enum stat_metric_kind {
    METRIC_NONE,
    METRIC_UTILIZATION,
    METRIC_RATE,
    METRIC_FREQUENCY,
    METRIC_RATIO,
    METRIC_PERCENT,
};

struct stat_metric_rule {
    enum stat_metric_kind kind;
    size_t divisor; /* an event's index */
    const char *unit;
};

struct stat_metric {
    double value;
    const char *unit; /* NULL if there is no metric */
};

/* Clocks count nanoseconds, and are shown in milliseconds. */
bool stat_event_is_clock(const struct stat_event *event);

struct stat_metric_rule stat_metric_rule(const struct stat_table *table, size_t event);

struct stat_metric stat_metric_compute(const struct stat_metric_rule *rule, const struct stat_cell *row,
                                       size_t event, uint64_t span_ns);
