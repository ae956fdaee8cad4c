#include "cli/report/prometheus.h"

#include <inttypes.h>
#include <math.h>

#include "cli/report/promapi.h"
#include "cli/report/promql.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/varlink/members.h"

#define STEPS_WANTED 200
#define STEP_MIN_MS UINT64_C(1000)
#define STEP_MAX_MS UINT64_C(240000)
#define STEPS_PER_QUERY 90
#define GAP_POINTS_MAX 10000 /* Prometheus allows 11,000 */
#define PERIOD_MAX_MS (UINT64_C(1830) * 86400000)

/* Where the rows of a report come from. */
struct source {
    const char *selector, *labels;
    const char *wanted, *fallback; /* for a join with the names */
    const char *unless;            /* a join adds only what this sum does not have */
};

#define BY_CGROUP "perfd_cgroup_events_total{"
#define BY_HOST "perfd_host_events_total{"

static const struct source sources[REPORT_BY_COUNT] = {
    [REPORT_BY_CGROUP] = {BY_CGROUP, "cgroup"},
    [REPORT_BY_UNIT] = {BY_CGROUP "cgroup=~\".*[0-9a-f]{64}[.]scope.*\",", "unit",
                        "unit=~\".*[0-9a-f]{64}[.]scope\"", .unless = "perfd_unit_events_total{"},
    [REPORT_BY_SLICE] = {"perfd_slice_events_total{", "slice"},
    [REPORT_BY_NAMESPACE] = {"perfd_namespace_events_total{", "namespace"},
    [REPORT_BY_POD] = {BY_CGROUP, "namespace, pod", "pod!=\"\""},
    [REPORT_BY_CONTAINER] = {BY_CGROUP, "namespace, pod, container, container_id", "container!=\"\"",
                             "container_id!=\"\""},
    [REPORT_BY_HOST] = {BY_HOST, "instance"},
};

struct survey {
    struct promapi api;
    enum report_by by;
    uint64_t since_ms, until_ms, step_ms, steps_per_query;
    struct json_object *descriptions;
    double totals[REPORT_EVENTS_MAX], divisors[REPORT_EVENTS_MAX];
    struct report *report;
    struct reason *reason;
};

typedef int take_fn(struct survey *survey, struct json_object *result, size_t event, double count);

static void survey_release(struct survey *survey)
{
    promapi_release(&survey->api);
    json_object_put(survey->descriptions);
}

static int find_event(struct survey *survey, const char *name)
{
    for (size_t i = 0; i < survey->report->n_events; i++)
        if (strcmp(survey->report->events[i].name, name) == 0)
            return (int)i;
    const char *unit = NULL, *scale = NULL;
    for (size_t i = 0; !scale && i < json_object_array_length(survey->descriptions); i++) {
        struct json_object *description = json_object_array_get_idx(survey->descriptions, i);
        if (strcmp(promapi_label(description, "event") ?: "", name) == 0) {
            unit = promapi_label(description, "unit");
            scale = promapi_label(description, "scale");
        }
    }
    double factor = scale ? strtod(scale, NULL) : 1;
    return report_event(survey->report, name, unit ?: "", isnormal(factor) ? factor : 1);
}

static void write_gains(struct buffer *out, const struct source *source, struct promql_piece piece)
{
    buffer_add_char(out, '(');
    if (source->unless) {
        promql_gain(out, source->unless, piece);
        buffer_printf(out, " or on (instance, event, %s) ", source->labels);
    }
    promql_gain(out, source->selector, piece);
    if (source->wanted)
        promql_join_names(out, source->labels, source->wanted, source->fallback, piece);
    buffer_add_char(out, ')');
}

/* `hosts` gets a quoted regular expression, or stays empty if there are none. */
static int find_eventful(struct survey *survey, const struct source *source, struct promql_piece piece,
                         struct buffer *hosts)
{
    AUTO(buffer_release) struct buffer query = {0};
    if (source->unless) {
        promql_eventful(&query, source->unless, piece);
        buffer_add_text(&query, " or ");
    }
    promql_eventful(&query, source->selector, piece);
    AUTO(json_object_putp) struct json_object *results = NULL;
    int r = promapi_query(&survey->api, buffer_string(&query), (struct promapi_times){piece.end_ms}, &results,
                          survey->reason);
    if (r < 0 || json_object_array_length(results) == 0)
        return r;
    AUTO(buffer_release) struct buffer pattern = {0};
    for (size_t i = 0; i < json_object_array_length(results); i++) {
        buffer_add_text(&pattern, i ? "|" : "");
        for (const char *at = promapi_label(json_object_array_get_idx(results, i), "instance") ?: ""; *at;
             at++)
            buffer_printf(&pattern, "%s%c", strchr("\\.+*?()|[]{}^$", *at) ? "\\" : "", *at);
    }
    text_add_json(hosts, buffer_string(&pattern) ?: "");
    return !pattern.failed && buffer_string(hosts) ? 0 : reason_set(survey->reason, -ENOMEM, "%m");
}

static int take_piece(struct survey *survey, const struct source *source, struct promql_piece piece,
                      take_fn *take)
{
    AUTO(buffer_release) struct buffer hosts = {0};
    int r = piece.steps > 1 ? find_eventful(survey, source, piece, &hosts) : 0;
    if (r < 0)
        return r;
    piece.eventful = hosts.data;
    piece.steady = piece.steps > 1 && !piece.eventful;
    AUTO(buffer_release) struct buffer query = {0};
    buffer_printf(&query, "sum by (event, %s) (", source->labels);
    write_gains(&query, source, piece);
    if (piece.eventful) {
        piece.steady = true;
        buffer_add_text(&query, " or ");
        write_gains(&query, source, piece);
    }
    buffer_add_text(&query, *source->labels ? ") > 0" : ")");

    AUTO(json_object_putp) struct json_object *results = NULL;
    r = promapi_query(&survey->api, buffer_string(&query), (struct promapi_times){piece.end_ms}, &results,
                      survey->reason);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(results); i++) {
        struct json_object *result = json_object_array_get_idx(results, i);
        double count = promapi_value(result);
        const char *name = promapi_label(result, "event");
        if (!name || !isfinite(count) || count < 0)
            return reason_set(survey->reason, -EPROTO, "Prometheus has series in %s} that are not perfd's",
                              source->selector);
        r = find_event(survey, name);
        r = r < 0 ? r : take(survey, result, (size_t)r, count);
        if (r < 0)
            return reason_set(survey->reason, r == -E2BIG ? -EFBIG : r, "cannot add up %s: %m", name);
    }
    return r;
}

/* Subqueries step at multiples of their step, so the ragged ends of the period are pieces of their own. */
static int take_period(struct survey *survey, const struct source *source, take_fn *take)
{
    uint64_t step_ms = survey->step_ms;
    for (uint64_t at_ms = survey->since_ms; at_ms < survey->until_ms;) {
        uint64_t left_ms = survey->until_ms - at_ms;
        struct promql_piece piece = {.step_ms = MIN(step_ms - at_ms % step_ms, left_ms), .steps = 1};
        if (piece.step_ms == step_ms)
            piece.steps = MIN(left_ms / step_ms, survey->steps_per_query);
        piece.end_ms = at_ms + piece.steps * piece.step_ms;
        int r = take_piece(survey, source, piece, take);
        if (r == -E2BIG && piece.steps > 1)
            survey->steps_per_query = piece.steps / 2;
        else if (r < 0)
            return r;
        else
            at_ms = piece.end_ms;
    }
    return 0;
}

static int take_total(struct survey *survey, struct json_object *result, size_t event, double count)
{
    survey->totals[event] += count;
    return 0;
}

static int take_uncore(struct survey *survey, struct json_object *result, size_t event, double count)
{
    survey->report->events[event].host_wide = true;
    return take_total(survey, result, event, count);
}

static const char *row_key(enum report_by by, struct json_object *result, struct buffer *key)
{
    if (by != REPORT_BY_POD && by != REPORT_BY_CONTAINER)
        return promapi_label(result, sources[by].labels);
    if (by == REPORT_BY_CONTAINER && !promapi_label(result, "container"))
        return promapi_label(result, "container_id");
    return report_qualify(key, promapi_label(result, "namespace"), promapi_label(result, "pod"),
                          promapi_label(result, "container"));
}

static int add_count(struct survey *survey, const char *key, size_t event, double count)
{
    struct report_row *row = report_row(survey->report, key);
    if (!row)
        return -ENOMEM;
    return count < 0x1p64 ? report_add(survey->report, row, event, (uint64_t)round(count)) : -EOVERFLOW;
}

static int take_row(struct survey *survey, struct json_object *result, size_t event, double count)
{
    AUTO(buffer_release) struct buffer key = {0};
    return add_count(survey, row_key(survey->by, result, &key), event,
                     count / MAX(survey->divisors[event], 1));
}

/* A large fleet's week holds more nanoseconds than 64 bits do. */
static void choose_scales(struct survey *survey)
{
    for (size_t i = 0; i < survey->report->n_events; i++) {
        struct report_event *event = &survey->report->events[i];
        for (survey->divisors[i] = 1; survey->totals[i] >= 0x1p63; survey->totals[i] /= 1000)
            survey->divisors[i] *= 1000;
        event->scale *= survey->divisors[i];
        if (event->host_wide)
            event->total = (uint64_t)survey->totals[i];
    }
}

static int add_remainders(struct survey *survey)
{
    for (size_t i = 0; i < survey->report->n_events; i++) {
        double rest = survey->totals[i] - (double)survey->report->events[i].total;
        /* Anything smaller comes from Prometheus's rounding. */
        int r = rest >= MAX(1, survey->totals[i] * 0x1p-44) ? add_count(survey, NULL, i, rest) : 0;
        if (r < 0)
            return reason_set(survey->reason, r, "%m");
    }
    return 0;
}

static int find_gaps(struct survey *survey)
{
    uint64_t step_ms = MAX(survey->step_ms, (survey->until_ms - survey->since_ms) / GAP_POINTS_MAX + 1);
    uint64_t first_ms = survey->until_ms - (survey->until_ms - survey->since_ms) / step_ms * step_ms;
    AUTO(json_object_putp) struct json_object *results = NULL;
    int r =
        promapi_query(&survey->api, "count(" PROMQL_HOST ")",
                      (struct promapi_times){survey->until_ms, first_ms, step_ms}, &results, survey->reason);
    if (r < 0)
        return r;
    struct json_object *points = json_object_object_get(json_object_array_get_idx(results, 0), "values");
    size_t n_points = list_length(points);
    uint64_t covered_ms = survey->since_ms;
    for (size_t i = 0; r == 0 && i < n_points; i++) {
        struct json_object *point = json_object_array_get_idx(points, i);
        double ms = json_object_is_type(point, json_type_array)
                        ? round(json_object_get_double(json_object_array_get_idx(point, 0)) * 1000)
                        : 0;
        if (!(ms >= (double)covered_ms && ms <= (double)survey->until_ms))
            continue;
        if ((uint64_t)ms > covered_ms + step_ms)
            r = report_add_gap(survey->report, covered_ms * NS_PER_MS, ((uint64_t)ms - step_ms) * NS_PER_MS);
        covered_ms = (uint64_t)ms;
    }
    if (r == 0 && covered_ms < survey->until_ms)
        r = report_add_gap(survey->report, covered_ms * NS_PER_MS, survey->until_ms * NS_PER_MS);
    return r < 0 ? reason_set(survey->reason, r, "%m") : 0;
}

static int describe_events(struct survey *survey)
{
    char query[128];
    snprintf(query, sizeof query,
             "group by (event, unit, scale) (last_over_time(perfd_event_info[%" PRIu64 "ms]))",
             survey->until_ms - survey->since_ms + 1);
    int r = promapi_query(&survey->api, query, (struct promapi_times){survey->until_ms},
                          &survey->descriptions, survey->reason);
    /* It leads the columns, as in a host's own report. */
    for (size_t i = 0; r >= 0 && i < json_object_array_length(survey->descriptions); i++)
        if (strcmp(promapi_label(json_object_array_get_idx(survey->descriptions, i), "event") ?: "",
                   "cpu-time") == 0)
            r = find_event(survey, "cpu-time");
    return MIN(r, 0);
}

int prometheus_report(const char *url, const struct report_query *query, struct report *report,
                      struct reason *reason)
{
    AUTO(survey_release)
    struct survey survey = {{url},
                            query->by,
                            query->since_ns / NS_PER_MS,
                            query->until_ns / NS_PER_MS,
                            .steps_per_query = STEPS_PER_QUERY,
                            .report = report,
                            .reason = reason};
    uint64_t period_ms = survey.until_ms - survey.since_ms;
    if (period_ms > PERIOD_MAX_MS)
        return reason_set(reason, -ERANGE, "a fleet report covers at most five years");
    survey.step_ms = MIN(MAX(period_ms / STEPS_WANTED, STEP_MIN_MS), STEP_MAX_MS);
    report->span = (struct report_span){survey.since_ms * NS_PER_MS, survey.until_ms * NS_PER_MS};

    int r = describe_events(&survey) ?: find_gaps(&survey);
    r = r ?: take_period(&survey, &(struct source){BY_HOST, ""}, take_total);
    r = r ?: take_period(&survey, &(struct source){"perfd_uncore_events_total{", ""}, take_uncore);
    if (r < 0)
        return r;
    choose_scales(&survey);
    return take_period(&survey, &sources[query->by], take_row) ?: add_remainders(&survey);
}
