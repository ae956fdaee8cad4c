/* perfctl report: usage over a period, from the daemon's history or from Prometheus. */

#include "cli/report/report.h"

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/filter.h"
#include "cli/report/print.h"
#include "cli/usage.h"
#include "lib/base/clock.h"
#include "lib/history/report_json.h"
#include "lib/history/timestamp.h"

#define FLEET_PERIOD_NS (86400 * NS_PER_S)

enum {
    OPTION_BY = 0x100,
    OPTION_JSON,
    OPTION_CSV,
    OPTION_PROMETHEUS,
};

struct options {
    uint64_t now_ns;
    struct report_query query;
    bool has_since;
    enum report_format format;
    const char *sort, *prometheus;
    struct json_object *parameters;
};

static void parse_time(struct argp_state *state, const char *text, uint64_t now_ns, uint64_t *time_ns)
{
    struct reason reason;
    if (timestamp_parse(text, now_ns, time_ns, &reason) < 0)
        argp_error(state, "%s", reason.text);
}

static void check_options(struct argp_state *state, const struct options *options)
{
    if (options->query.since_ns > options->now_ns)
        argp_error(state, "--since is in the future");
    if (options->query.since_ns > options->query.until_ns)
        argp_error(state, "--until is before --since");
    if (options->query.by == REPORT_BY_HOST && !options->prometheus)
        argp_error(state, "--by host needs --prometheus");
    if (options->prometheus && json_object_object_length(options->parameters) > 0)
        argp_error(state, "cgroups cannot be chosen with --prometheus");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->parameters;
        return 0;
    case 'S':
        options->has_since = true;
        parse_time(state, argument, options->now_ns, &options->query.since_ns);
        return 0;
    case 'U':
        parse_time(state, argument, options->now_ns, &options->query.until_ns);
        return 0;
    case OPTION_BY:
        if (report_by_parse(argument) < 0)
            argp_error(state, "--by takes cgroup, unit, slice, namespace, pod, container or host");
        options->query.by = report_by_parse(argument);
        return 0;
    case 's':
        options->sort = argument;
        return 0;
    case OPTION_JSON:
    case OPTION_CSV:
        if (options->format == (key == OPTION_JSON ? REPORT_CSV : REPORT_JSON))
            argp_error(state, "--json and --csv cannot be combined");
        options->format = key == OPTION_JSON ? REPORT_JSON : REPORT_CSV;
        return 0;
    case OPTION_PROMETHEUS:
        options->prometheus = argument;
        return 0;
    case ARGP_KEY_ARG:
        return filter_add(options->parameters, "cgroups", argument);
    case ARGP_KEY_END:
        check_options(state, options);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static int ask_daemon(const struct options *options, struct report *report, struct reason *reason)
{
    const struct report_query *query = &options->query;
    struct json_object *parameters = options->parameters;
    json_object_object_add(parameters, "by", json_object_new_string(report_by_names[query->by]));
    json_object_object_add(parameters, "sinceNs", json_object_new_uint64(query->since_ns));
    /* "Now" has passed when the daemon reads the counts, and must still take them in. */
    if (query->until_ns < options->now_ns)
        json_object_object_add(parameters, "untilNs", json_object_new_uint64(query->until_ns));

    AUTO(client_freep) struct client *client = NULL;
    int r = client_connect(&client, reason);
    if (r == 0)
        r = client_send(
            client, &(struct client_request){"io.perfd.History.GetReport", json_object_get(parameters), true},
            reason);
    for (bool more = r == 0; more; more = r > 0) {
        const char *text;
        size_t size;
        r = client_receive_raw(client, &text, &size, reason);
        int parsed = r < 0 ? 0 : report_json_read(text, report);
        if (parsed < 0)
            return reason_set(reason, parsed, "cannot read the report: %m");
    }
    return r;
}

static struct report_query fleet_query(const struct options *options)
{
    struct report_query query = options->query;
    query.until_ns = MIN(query.until_ns, options->now_ns);
    if (!options->has_since)
        query.since_ns = query.until_ns - MIN(query.until_ns, FLEET_PERIOD_NS);
    return query;
}

static int sort(struct report *report, const char *name, struct reason *reason)
{
    size_t e = 0;
    while (e < report->n_events && strcasecmp(report->events[e].name, name ?: "cpu-time") != 0)
        e++;
    if (e == report->n_events && name && report->n_rows > 0)
        return reason_set(reason, -ENOENT, "cannot sort by \"%s\": the report has no such event", name);
    report_sort(report, e < report->n_events ? e : 0);
    return 0;
}

int report_run(int argc, char **argv, __typeof__(prometheus_report) *ask_fleet)
{
    static const struct argp_option option_table[] = {
        {"since", 'S', "TIME", 0, "From this time on: 2h, yesterday, \"2026-03-01 14:00\""},
        {"until", 'U', "TIME", 0, "Up to this time (default: now)"},
        {"by", OPTION_BY, "KEY", 0,
         "One row for each cgroup (default), unit, slice, namespace, pod, container or host"},
        {"sort", 's', "EVENT", 0, "Sort by this event (default: cpu-time)"},
        {"json", OPTION_JSON, NULL, 0, "Print JSON"},
        {"csv", OPTION_CSV, NULL, 0, "Print CSV"},
        {"prometheus", OPTION_PROMETHEUS, "URL", 0, "Report on the whole fleet, from this Prometheus"},
        {0},
    };
    static const struct argp_child children[] = {{&filter_argp}, {0}};
    static const struct argp argp = {
        option_table, parse_option, "[GLOB...]",
        "Show usage over a period, on this host or across the fleet.\v"
        "Without --since, the report covers the whole history, or the fleet's last 24 hours.",
        children};
    AUTO(json_object_putp) struct json_object *parameters = json_object_new_object();
    if (!parameters)
        return complain("out of memory");
    struct options options = {clock_ns(CLOCK_REALTIME), {.until_ns = UINT64_MAX}, .parameters = parameters};
    usage_parse(&argp, argc, argv, &options);
    if (options.prometheus && !ask_fleet)
        return run_libexec("report", argv);

    AUTO(report_release) struct report report = {0};
    struct reason reason;
    struct report_query fleet = fleet_query(&options);
    int r = options.prometheus ? ask_fleet(options.prometheus, &fleet, &report, &reason)
                               : ask_daemon(&options, &report, &reason);
    if (r < 0 || sort(&report, options.sort, &reason) < 0)
        return complain("%s", reason.text);
    r = report_print(&report, options.query.by, options.format);
    return r < 0 ? complain("cannot write the output: %s", strerror(-r)) : EXIT_SUCCESS;
}

int command_report(int argc, char **argv)
{
    return report_run(argc, argv, NULL);
}
