/* Usage over a period, from this host's history or from the fleet's Prometheus. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/map.h"

#define REPORT_EVENTS_MAX 256

/* The key of the row for work that has no unit, pod and so on, so that rows add up to the total. */
#define REPORT_NO_KEY "(none)"

enum report_by {
    REPORT_BY_CGROUP, /* a cgroup's own work, without its descendants' */
    REPORT_BY_UNIT,
    REPORT_BY_SLICE,
    REPORT_BY_NAMESPACE,
    REPORT_BY_POD,       /* "NAMESPACE/POD" */
    REPORT_BY_CONTAINER, /* "NAMESPACE/POD/NAME" in a pod, else the name, else the id */
    REPORT_BY_HOST,      /* only across the fleet */
    REPORT_BY_COUNT,
};

extern const char *const report_by_names[REPORT_BY_COUNT];

/* The enum's value, or -EINVAL. */
int report_by_parse(const char *name);

/* The key of a pod or container: the names that are not NULL, joined in `key`. NULL if out of memory. */
const char *report_qualify(struct buffer *key, const char *namespace, const char *pod, const char *container);

/* Times are CLOCK_REALTIME. */
struct report_query {
    uint64_t since_ns, until_ns;
    enum report_by by;
};

struct report_span {
    uint64_t since_ns, until_ns;
};

struct report_event {
    char *name, *unit;    /* as in GetCounts: times are counted in "ns" */
    char *json;           /* the name as a JSON string */
    double scale;         /* a count times this is in `unit` */
    uint64_t total;       /* of all rows; or, if no row has any, what was counted for the host as a whole */
    uint64_t measured_ns; /* for how much of the period it was measured; 0 if that is not known */
    bool host_wide;
};

struct report_row {
    uint64_t *counts; /* read them with report_count() */
    size_t n_counts;
    char key[]; /* valid UTF-8 */
};

/* Zeroed is empty. */
struct report {
    struct report_span span; /* what it covers, which the resolution of the data can move from the query's */
    struct report_event *events;
    struct report_row **rows;
    struct report_span *gaps; /* periods with no data, in order */
    size_t n_events, n_rows, n_gaps;
    size_t events_capacity, rows_capacity, gaps_capacity;
    struct map rows_by_key;
};

void report_release(struct report *report);

/* Finds or adds an event, and returns its index, or negative errno. */
int report_event(struct report *report, const char *name, const char *unit, double scale);

/* Finds or adds a row; NULL if out of memory. A NULL or empty key stands for REPORT_NO_KEY. */
struct report_row *report_row(struct report *report, const char *key);

/* The same for a key that will not come again, which saves an index of many rows. */
struct report_row *report_row_once(struct report *report, const char *key);

/* Adds to the row and to the event's total. */
int report_add(struct report *report, struct report_row *row, size_t event, uint64_t count);
int report_add_gap(struct report *report, uint64_t since_ns, uint64_t until_ns);

static inline uint64_t report_count(const struct report_row *row, size_t event)
{
    return event < row->n_counts ? row->counts[event] : 0;
}

/* Puts the rows with most of that event first. */
void report_sort(struct report *report, size_t event);
