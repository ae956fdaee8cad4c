/* perfctl trace: system calls. */

#include <inttypes.h>

#include "cli/commands.h"
#include "cli/trace/relay.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/varlink/members.h"
#include "lib/varlink/message.h"

enum {
    OPTION_FAILURE = 0x100,
    OPTION_DURATION,
    OPTION_JSON,
};

static const struct argp_option options[] = {
    {"event", 'e', "[!]CALL,...", 0, "Trace only these calls, or with ! all others; globs are allowed"},
    {"expr", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN},
    {"failure", OPTION_FAILURE, NULL, 0, "Show only calls that failed"},
    {"duration", OPTION_DURATION, "MS", 0, "Show only calls that took at least this long"},
    {"summary", 's', NULL, 0, "Show only totals for each call"},
    {"with-summary", 'S', NULL, 0, "Show the calls, and then the totals"},
    {"json", OPTION_JSON, NULL, 0, "Write a JSON object for each line"},
    {"output", 'o', "FILE", 0, "Write to this file instead of stderr; - is stdout"},
    {"mmap-pages", 'm', "PAGES|SIZE", 0, "The size of the kernel's buffer (default 8M)"},
    {"all-cpus", 'a', NULL, 0, "Trace every task"},
    {0},
};

static const struct argp_child children[] = {
    {&job_argp_tasks}, {&job_argp_cgroups}, {&job_argp_control}, {&job_argp_command}, {0}};

static int by_total_time(const void *a, const void *b)
{
    uint64_t first = member_uint64(*(struct json_object *const *)a, "totalNs");
    uint64_t second = member_uint64(*(struct json_object *const *)b, "totalNs");
    return (first < second) - (first > second);
}

static void add_table(struct json_object *rows, struct buffer *out)
{
    buffer_printf(out, "%-24s %12s %10s %13s %11s %11s %11s\n", "syscall", "calls", "errors", "total ms",
                  "min ms", "avg ms", "max ms");
    uint64_t calls = 0, errors = 0, total_ns = 0;
    for (size_t i = 0; i < json_object_array_length(rows); i++) {
        struct json_object *row = json_object_array_get_idx(rows, i);
        uint64_t count = member_uint64(row, "calls"), ns = member_uint64(row, "totalNs");
        buffer_printf(out, "%-24s %12" PRIu64 " %10" PRIu64 " %13.3f %11.4f %11.4f %11.4f\n",
                      member_string(row, "name"), count, member_uint64(row, "errors"), (double)ns / 1e6,
                      (double)member_uint64(row, "minNs") / 1e6, (double)ns / (double)count / 1e6,
                      (double)member_uint64(row, "maxNs") / 1e6);
        calls += count;
        errors += member_uint64(row, "errors");
        total_ns += ns;
    }
    buffer_printf(out, "%-24s %12" PRIu64 " %10" PRIu64 " %13.3f\n", "total", calls, errors,
                  (double)total_ns / 1e6);
}

static void report(struct json_object *reply, bool json, struct buffer *out)
{
    struct json_object *rows = json_object_object_get(reply, "syscalls");
    if (!rows)
        return;
    json_object_array_sort(rows, by_total_time);
    if (json)
        buffer_printf(out, "{\"syscalls\":%s,\"lost\":%" PRIu64 "}\n",
                      json_object_to_json_string_ext(rows, VARLINK_JSON_FLAGS), member_uint64(reply, "lost"));
    else
        add_table(rows, out);
}

static void add_calls(struct relay_request *request, const char *list, struct argp_state *state)
{
    list += strspn(list, " ");
    if (strncmp(list, "trace=", 6) == 0) /* as strace has it */
        list += 6;
    bool except = *list == '!';
    relay_add_words(request, except ? "exceptCalls" : "calls", list + except, state);
}

static uint64_t parse_pages(const char *text, struct argp_state *state)
{
    uint64_t pages;
    if (units_parse_number(text, &pages, NULL) == 0 && pages > 0)
        return MIN(pages, UINT32_MAX) * (uint64_t)getpagesize();
    return relay_parse_size(text, state);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct relay_request *request = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        job_options_attach(&request->job, children, state);
        return 0;
    case 'e':
        add_calls(request, argument, state);
        return 0;
    case OPTION_FAILURE:
        relay_set_flag(request, "failuresOnly");
        return 0;
    case OPTION_DURATION:
        relay_set_number(request, "minDurationNs", relay_parse_time(argument, NS_PER_MS, state));
        return 0;
    case 'S':
        relay_set_flag(request, "stream");
        __attribute__((fallthrough));
    case 's':
        relay_set_flag(request, "summary");
        return 0;
    case OPTION_JSON:
        request->json = true;
        return 0;
    case 'o':
        request->output = argument;
        return 0;
    case 'm':
        relay_set_number(request, "bufferBytes", parse_pages(argument, state));
        return 0;
    case 'a':
        request->job.all_cpus = true;
        return 0;
    case ARGP_KEY_END:
        if (!job_options_have_target(&request->job))
            argp_error(state, "name what to trace: a command, -p, -t, --cgroup or -a");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int command_trace(int argc, char **argv)
{
    static const struct argp argp = {options, parse_option, "[--] [COMMAND...]",
                                     "Trace the system calls of a command, processes or cgroups.", children};
    AUTO(relay_request_release)
    struct relay_request request = {.method = "io.perfd.Trace.Syscalls",
                                    .parameters = json_object_new_object(),
                                    .default_fd = STDERR_FILENO,
                                    .report = report};
    usage_parse(&argp, argc, argv, &request);
    return relay_run(&request);
}
