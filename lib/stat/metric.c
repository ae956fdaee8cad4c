#include "lib/stat/metric.h"

#include <linux/perf_event.h>
#include <string.h>

#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define LOAD_MISSES(cache)                                                                                   \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_MISS << 16,                 \
        PERF_COUNT_HW_CACHE_##cache, METRIC_PERCENT

static const struct ratio {
    uint32_t type;
    uint64_t config, divisor;
    enum stat_metric_kind kind;
    const char *unit;
} ratios[] = {
    {HARDWARE(INSTRUCTIONS), PERF_COUNT_HW_CPU_CYCLES, METRIC_RATIO, "insn per cycle"},
    {HARDWARE(BRANCH_MISSES), PERF_COUNT_HW_BRANCH_INSTRUCTIONS, METRIC_PERCENT, "of all branches"},
    {HARDWARE(CACHE_MISSES), PERF_COUNT_HW_CACHE_REFERENCES, METRIC_PERCENT, "of all cache refs"},
    {HARDWARE(STALLED_CYCLES_FRONTEND), PERF_COUNT_HW_CPU_CYCLES, METRIC_PERCENT, "frontend cycles idle"},
    {HARDWARE(STALLED_CYCLES_BACKEND), PERF_COUNT_HW_CPU_CYCLES, METRIC_PERCENT, "backend cycles idle"},
    {LOAD_MISSES(L1D), "of all L1-dcache accesses"},
    {LOAD_MISSES(L1I), "of all L1-icache accesses"},
    {LOAD_MISSES(LL), "of all LL-cache accesses"},
    {LOAD_MISSES(DTLB), "of all dTLB cache accesses"},
    {LOAD_MISSES(ITLB), "of all iTLB cache accesses"},
};

bool stat_event_is_clock(const struct stat_event *event)
{
    return event->type == PERF_TYPE_SOFTWARE &&
           (event->config == PERF_COUNT_SW_CPU_CLOCK || event->config == PERF_COUNT_SW_TASK_CLOCK);
}

static bool is_event(const struct stat_event *event, uint32_t type, uint64_t config)
{
    return event->supported && event->type == type && (event->config & PERF_HW_EVENT_MASK) == config;
}

static const char *modifiers_of(const struct stat_event *event)
{
    return strchrnul(event->name, ':');
}

/* Only events with the same modifiers are divided: cycles:u says nothing about instructions:k. */
static struct stat_metric_rule ratio_rule(const struct stat_table *table, const struct stat_event *event,
                                          const struct ratio *ratio)
{
    for (size_t i = 0; i < table->n_events; i++)
        if (is_event(&table->events[i], ratio->type, ratio->divisor) &&
            strcmp(modifiers_of(&table->events[i]), modifiers_of(event)) == 0)
            return (struct stat_metric_rule){ratio->kind, i, ratio->unit};
    return (struct stat_metric_rule){METRIC_NONE};
}

struct stat_metric_rule stat_metric_rule(const struct stat_table *table, size_t event)
{
    const struct stat_event *own = &table->events[event];
    if (stat_event_is_clock(own))
        return (struct stat_metric_rule){METRIC_UTILIZATION, event, "CPUs utilized"};
    for (size_t i = 0; i < ARRAY_SIZE(ratios); i++)
        if (is_event(own, ratios[i].type, ratios[i].config))
            return ratio_rule(table, own, &ratios[i]);
    bool cycles = is_event(own, HARDWARE(CPU_CYCLES));
    for (size_t i = 0; i < table->n_events; i++)
        if (stat_event_is_clock(&table->events[i]))
            return (struct stat_metric_rule){cycles ? METRIC_FREQUENCY : METRIC_RATE, i, "GHz"};
    return (struct stat_metric_rule){METRIC_NONE};
}

struct stat_metric stat_metric_compute(const struct stat_metric_rule *rule, const struct stat_cell *row,
                                       size_t event, uint64_t span_ns)
{
    uint64_t divisor = rule->kind == METRIC_UTILIZATION ? span_ns : row[rule->divisor].count;
    if (rule->kind == METRIC_NONE || divisor == 0)
        return (struct stat_metric){0};
    double value = (double)row[event].count / (double)divisor;
    if (rule->kind != METRIC_RATE)
        return (struct stat_metric){rule->kind == METRIC_PERCENT ? value * 100 : value, rule->unit};

    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    size_t step = 0;
    for (value *= 1e9; value > 1000 && step + 1 < ARRAY_SIZE(units); step++)
        value /= 1000;
    return (struct stat_metric){value, units[step]};
}
