/* perfctl ftrace: kernel functions and tracepoints. */

#include <inttypes.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/trace/relay.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/varlink/members.h"

#define BAR_WIDTH 46

enum {
    OPTION_GRAPH = 0x100,
    OPTION_DEPTH,
    OPTION_THRESHOLD,
    OPTION_JSON,
    OPTION_INHERIT,
};

struct ftrace {
    struct relay_request request;
    bool latency, nanoseconds, list;
};

static const struct argp_option options[] = {
    {"tracer", 't', "NAME", 0, "function_graph, function, or nop for tracepoints alone"},
    {"trace-funcs", 'T', "GLOB", 0, "Trace only these functions"},
    {"notrace-funcs", 'N', "GLOB", 0, "Do not trace these functions"},
    {"graph-funcs", 'G', "GLOB", 0, "Show only these functions, with all that they call"},
    {"nograph-funcs", 'g', "GLOB", 0, "Hide these functions, with all that they call"},
    {"funcs", 'F', "GLOB", OPTION_ARG_OPTIONAL, "List the functions that can be traced"},
    {"event", 'e', "SYSTEM:NAME,...", 0, "Trace these tracepoints; globs are allowed"},
    {"depth", OPTION_DEPTH, "N", 0, "Show this many levels of a graph"},
    {"threshold", OPTION_THRESHOLD, "US", 0, "Show only calls that took at least this long"},
    {"graph-opts", OPTION_GRAPH, "LIST", 0, "depth=N, thresh=US, noirqs, verbose"},
    {"buffer-size", 'm', "SIZE", 0, "The size of each CPU's buffer"},
    {"use-nsec", 'n', NULL, 0, "With latency: begin the histogram at nanoseconds"},
    {"json", OPTION_JSON, NULL, 0, "Write a JSON object for each record"},
    {"output", 'o', "FILE", 0, "Write to this file instead of stdout"},
    {"inherit", OPTION_INHERIT, NULL, OPTION_HIDDEN},
    {0},
};

static const struct argp_child children[] = {{&job_argp_tasks},   {&job_argp_cgroups}, {&job_argp_cpus},
                                             {&job_argp_control}, {&job_argp_command}, {0}};

static void add_histogram(struct json_object *latency, struct buffer *out)
{
    static const char bar[BAR_WIDTH + 1] = "##############################################";
    struct json_object *buckets = json_object_object_get(latency, "buckets");
    uint64_t calls = member_uint64(latency, "count");
    if (calls == 0) {
        buffer_add_text(out, "No calls returned.\n");
        return;
    }
    buffer_printf(out, "# %19s | %10s | %-*s |\n", "DURATION", "COUNT", BAR_WIDTH, "GRAPH");
    for (size_t i = 0; i < json_object_array_length(buckets); i++) {
        struct json_object *bucket = json_object_array_get_idx(buckets, i);
        uint64_t count = member_uint64(bucket, "count");
        buffer_printf(out, "  %8s - %-8s | %10" PRIu64 " | %-*.*s |\n",
                      units_duration((double)member_uint64(bucket, "fromNs")).text,
                      units_duration((double)member_uint64(bucket, "toNs")).text, count, BAR_WIDTH,
                      (int)howmany(count * BAR_WIDTH, calls), bar);
    }
    buffer_printf(out, "\n# %" PRIu64 " calls: min %s, avg %s, max %s\n", calls,
                  units_duration((double)member_uint64(latency, "minNs")).text,
                  units_duration((double)member_uint64(latency, "totalNs") / (double)calls).text,
                  units_duration((double)member_uint64(latency, "maxNs")).text);
}

static void report(struct json_object *reply, bool json, struct buffer *out)
{
    struct json_object *latency = json_object_object_get(reply, "latency");
    if (latency && json) {
        json_object_object_add(latency, "lost", json_object_get(json_object_object_get(reply, "lost")));
        buffer_printf(out, "%s\n", json_object_to_json_string_ext(latency, VARLINK_JSON_FLAGS));
    } else if (latency) {
        add_histogram(latency, out);
    }
}

static int list_functions(struct relay_request *request)
{
    struct json_object *parameters = json_object_new_object();
    json_object_object_add(parameters, "globs",
                           json_object_get(json_object_object_get(request->parameters, "globs")));
    AUTO(json_object_putp) struct json_object *reply = NULL;
    struct reason reason;
    if (client_ask("io.perfd.Trace.ListFunctions", parameters, &reply, &reason) < 0)
        return complain("%s", reason.text);
    if (request->output && strcmp(request->output, "-") != 0 && !freopen(request->output, "w", stdout))
        return complain("cannot open %s: %m", request->output);
    struct json_object *names = json_object_object_get(reply, "functions");
    if (request->json)
        puts(json_object_to_json_string_ext(reply, VARLINK_JSON_FLAGS));
    for (size_t i = 0; !request->json && i < json_object_array_length(names); i++)
        puts(json_object_get_string(json_object_array_get_idx(names, i)));
    return EXIT_SUCCESS;
}

static void set_depth(struct relay_request *request, const char *text, struct argp_state *state)
{
    uint64_t depth = 0;
    if (units_parse_number(text, &depth, NULL) < 0)
        argp_error(state, "the depth \"%s\" is not a number", text);
    relay_set_number(request, "maxDepth", depth);
}

static void set_threshold(struct relay_request *request, const char *text, struct argp_state *state)
{
    relay_set_number(request, "thresholdNs", relay_parse_time(text, NS_PER_US, state));
}

static void parse_graph_options(struct relay_request *request, char *list, struct argp_state *state)
{
    for (char *value; (value = strsep(&list, ", "));) {
        const char *name = strsep(&value, "=");
        if (value && strcasecmp(name, "depth") == 0)
            set_depth(request, value, state);
        else if (value && strcasecmp(name, "thresh") == 0)
            set_threshold(request, value, state);
        else if (strcasecmp(name, "noirqs") == 0)
            relay_set_flag(request, "withoutInterrupts");
        else if (*name && strcasecmp(name, "verbose") != 0) /* each line has its task and time anyway */
            argp_error(state, "--graph-opts takes depth=N, thresh=US, noirqs and verbose, not \"%s\"", name);
    }
}

static void check_usage(struct ftrace *ftrace, struct argp_state *state)
{
    struct relay_request *request = &ftrace->request;
    if (ftrace->list) {
        for (char **glob = request->job.command; glob && *glob; glob++)
            relay_add_words(request, "globs", *glob, state);
        return;
    }
    if (!job_options_have_target(&request->job))
        argp_error(state, "name what to trace: a command, -p, --tid, --cgroup, -a or -C");
    if (ftrace->nanoseconds && !ftrace->latency)
        argp_error(state, "-n belongs to \"ftrace latency\"");
    if (ftrace->latency && !json_object_object_get(request->parameters, "functions"))
        argp_error(state, "name the function with -T");
    if (ftrace->latency)
        relay_set_number(request, "latencyUnitNs", ftrace->nanoseconds ? 1 : NS_PER_US);
}

static const char *list_of(int key)
{
    switch (key) {
    case 'T':
        return "functions";
    case 'N':
        return "exceptFunctions";
    case 'G':
        return "graphFunctions";
    case 'g':
        return "exceptGraphFunctions";
    case 'e':
        return "tracepoints";
    case 'F':
        return "globs";
    default:
        return NULL;
    }
}

/* perf's two. After "--", the word is a program's name. */
static bool is_subcommand(const char *word, const struct argp_state *state)
{
    return state->arg_num == 0 && !state->quoted &&
           (strcmp(word, "latency") == 0 || strcmp(word, "trace") == 0);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct ftrace *ftrace = state->input;
    struct relay_request *request = &ftrace->request;
    if (list_of(key)) {
        ftrace->list |= key == 'F';
        if (argument)
            relay_add_words(request, list_of(key), argument, state);
    } else if (key == ARGP_KEY_INIT) {
        job_options_attach(&request->job, children, state);
    } else if (key == ARGP_KEY_ARG && is_subcommand(argument, state)) {
        ftrace->latency = strcmp(argument, "latency") == 0;
    } else if (key == 't') {
        json_object_object_add(request->parameters, "tracer", json_object_new_string(argument));
    } else if (key == OPTION_DEPTH) {
        set_depth(request, argument, state);
    } else if (key == OPTION_THRESHOLD) {
        set_threshold(request, argument, state);
    } else if (key == OPTION_GRAPH) {
        parse_graph_options(request, argument, state);
    } else if (key == 'm') {
        relay_set_number(request, "bufferBytes", relay_parse_size(argument, state));
    } else if (key == 'n') {
        ftrace->nanoseconds = true;
    } else if (key == OPTION_JSON) {
        request->json = true;
    } else if (key == 'o') {
        request->output = argument;
    } else if (key == ARGP_KEY_END) {
        check_usage(ftrace, state);
    } else if (key != OPTION_INHERIT) { /* children are always followed */
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void ftrace_release(struct ftrace *ftrace)
{
    relay_request_release(&ftrace->request);
}

int command_ftrace(int argc, char **argv)
{
    static const struct argp argp = {
        options, parse_option, "[--] [COMMAND...]\nlatency -T FUNCTION [--] [COMMAND...]",
        "Trace the kernel functions and tracepoints of a command, processes or cgroups.", children};
    AUTO(ftrace_release)
    struct ftrace ftrace = {
        .request = {.method = "io.perfd.Trace.Functions",
                    .parameters = json_object_new_object(),
                    .default_fd = STDOUT_FILENO,
                    .report = report},
    };
    usage_parse(&argp, argc, argv, &ftrace);
    return ftrace.list ? list_functions(&ftrace.request) : relay_run(&ftrace.request);
}
