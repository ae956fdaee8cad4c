#include "lib/history/report.h"

#include <string.h>
#include <strings.h>

#include "lib/base/basics.h"
#include "lib/base/text.h"

const char *const report_by_names[REPORT_BY_COUNT] = {
    [REPORT_BY_CGROUP] = "cgroup",       [REPORT_BY_UNIT] = "unit", [REPORT_BY_SLICE] = "slice",
    [REPORT_BY_NAMESPACE] = "namespace", [REPORT_BY_POD] = "pod",   [REPORT_BY_CONTAINER] = "container",
    [REPORT_BY_HOST] = "host",
};

int report_by_parse(const char *name)
{
    for (int by = 0; by < REPORT_BY_COUNT; by++)
        if (strcasecmp(name, report_by_names[by]) == 0)
            return by;
    return -EINVAL;
}

const char *report_qualify(struct buffer *key, const char *namespace, const char *pod, const char *container)
{
    const char *parts[] = {namespace, pod, container};
    key->size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (parts[i])
            buffer_printf(key, "%s%s", key->size ? "/" : "", parts[i]);
    return buffer_string(key);
}

void report_release(struct report *report)
{
    for (size_t i = 0; i < report->n_events; i++) {
        free(report->events[i].name);
        free(report->events[i].unit);
        free(report->events[i].json);
    }
    for (size_t i = 0; i < report->n_rows; i++) {
        free(report->rows[i]->counts);
        free(report->rows[i]);
    }
    map_clear(&report->rows_by_key, NULL);
    free(report->events);
    free(report->rows);
    free(report->gaps);
    *report = (struct report){0};
}

int report_event(struct report *report, const char *name, const char *unit, double scale)
{
    for (size_t i = 0; i < report->n_events; i++)
        if (strcmp(report->events[i].name, name) == 0)
            return (int)i;
    if (report->n_events == REPORT_EVENTS_MAX)
        return -E2BIG;
    AUTO(freep) char *name_copy = strdup(name);
    AUTO(freep) char *unit_copy = strdup(unit);
    AUTO(buffer_release) struct buffer json = {0};
    text_add_json(&json, name);
    if (!name_copy || !unit_copy || !buffer_string(&json) ||
        array_reserve(&report->events, &report->events_capacity, report->n_events + 1,
                      sizeof *report->events) < 0)
        return -ENOMEM;
    report->events[report->n_events] =
        (struct report_event){TAKE(name_copy), TAKE(unit_copy), buffer_take(&json), scale};
    return (int)report->n_events++;
}

static struct report_row *append_row(struct report *report, const char *key)
{
    size_t size = strlen(key) + 1;
    AUTO(freep) struct report_row *row = calloc(1, sizeof *row + size);
    if (!row || array_reserve(&report->rows, &report->rows_capacity, report->n_rows + 1, sizeof row) < 0)
        return NULL;
    memcpy(row->key, key, size);
    return report->rows[report->n_rows++] = TAKE(row);
}

struct report_row *report_row_once(struct report *report, const char *key)
{
    return map_get(&report->rows_by_key, key, strlen(key)) ?: append_row(report, key);
}

struct report_row *report_row(struct report *report, const char *key)
{
    if (!key || !*key)
        key = REPORT_NO_KEY;
    size_t known = report->n_rows;
    struct report_row *row = report_row_once(report, key);
    return report->n_rows > known && map_put(&report->rows_by_key, key, strlen(key), row) < 0 ? NULL : row;
}

int report_add(struct report *report, struct report_row *row, size_t event, uint64_t count)
{
    if (event >= row->n_counts) {
        uint64_t *counts = reallocarray(row->counts, report->n_events, sizeof *counts);
        if (!counts)
            return -ENOMEM;
        memset(counts + row->n_counts, 0, (report->n_events - row->n_counts) * sizeof *counts);
        row->counts = counts;
        row->n_counts = report->n_events;
    }
    if (__builtin_add_overflow(report->events[event].total, count, &report->events[event].total))
        return -EOVERFLOW;
    row->counts[event] += count;
    return 0;
}

int report_add_gap(struct report *report, uint64_t since_ns, uint64_t until_ns)
{
    if (array_reserve(&report->gaps, &report->gaps_capacity, report->n_gaps + 1, sizeof *report->gaps) < 0)
        return -ENOMEM;
    report->gaps[report->n_gaps++] = (struct report_span){since_ns, until_ns};
    return 0;
}

static int compare_rows(const void *left, const void *right, void *event)
{
    const struct report_row *a = *(struct report_row *const *)left, *b = *(struct report_row *const *)right;
    uint64_t count_a = report_count(a, *(size_t *)event), count_b = report_count(b, *(size_t *)event);
    return count_a == count_b ? strcmp(a->key, b->key) : count_a > count_b ? -1 : 1;
}

void report_sort(struct report *report, size_t event)
{
    if (report->n_rows > 0)
        qsort_r(report->rows, report->n_rows, sizeof *report->rows, compare_rows, &event);
}
