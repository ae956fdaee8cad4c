#include "cli/profile/options.h"

#include "cli/filter.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/history/timestamp.h"

#define DEFAULT_DURATION_NS (10 * NS_PER_S)

enum {
    OPTION_OFF_CPU = 0x100,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_FORMAT,
    OPTION_DIFF,
    OPTION_TIMEOUT,
};

static const struct argp_option option_table[] = {
    {"duration", 'd', "TIME", 0,
     "Sample for this long; 0 until Ctrl-C (default: as long as the command runs, or else 10s)"},
    {"timeout", OPTION_TIMEOUT, "MS", 0, "Stop after this long: -d, in milliseconds"},
    {"frequency", 'F', "HZ", 0, "Samples a second on each CPU (default: 99)"},
    {"freq", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN},
    {"event", 'e', "EVENT", 0, "Sample on this event (default: cycles, or else the CPU clock)"},
    {"off-cpu", OPTION_OFF_CPU, NULL, 0, "Show where time is spent blocked"},
    {"since", OPTION_SINCE, "TIME", 0, "Show the continuous profile from then on, as in 10m or 14:30"},
    {"until", OPTION_UNTIL, "TIME", 0, "End that period then (default: now)"},
    {"input", 'i', "FILE", 0, "Show a saved pprof file"},
    {"diff", OPTION_DIFF, "BASE", 0,
     "Compare with another cgroup, with a saved pprof file or, with --since, with the period that much "
     "earlier"},
    {"format", OPTION_FORMAT, "FORMAT", 0,
     "summary, html, folded or pprof (default: by FILE's name, or summary)"},
    {"output", 'o', "FILE", 0, "Write to this file instead of stdout"},
    {"verbose", 'v', NULL, 0, "Say what the sampling cost"},
    {0},
};

static const struct argp_child children[] = {
    {&job_argp_command}, {&job_argp_cgroups}, {&job_argp_tasks}, {&filter_argp, 0, "With --since:"}, {0},
};

static void parse_baseline(struct profile_options *options)
{
    if (!options->diff)
        return;
    if (render_format_of_path(options->diff, RENDER_SUMMARY) == RENDER_PPROF || options->input)
        options->baseline = BASELINE_FILE;
    else if (units_parse_duration(options->diff, &options->earlier_ns, NULL) == 0)
        options->baseline = BASELINE_EARLIER;
    else
        options->baseline = BASELINE_CGROUP;
}

static void check(const struct profile_options *options, struct argp_state *state)
{
    const struct job_options *job = &options->job;
    bool samples = job->command || job->pids || job->tids || options->event || options->frequency ||
                   options->off_cpu || options->has_duration;
    bool filters = json_object_object_length(options->filter) > 0;
    if (options->input && (samples || filters || job->cgroups || options->past))
        argp_error(state, "--input shows a file as it is: name nothing to sample with it");
    if (options->past && samples)
        argp_error(state,
                   "--since shows what was sampled continuously: choose from it by cgroup or name only");
    if (!options->past && (filters || options->until_ns || options->baseline == BASELINE_EARLIER))
        argp_error(state, "%s needs --since",
                   filters             ? "choosing by --unit, --container, --pod or --namespace"
                   : options->until_ns ? "--until"
                                       : "--diff with a time");
    if (options->off_cpu && (options->event || options->frequency))
        argp_error(state, "--off-cpu sees every block, so it takes neither --event nor --frequency");
    if (options->baseline == BASELINE_CGROUP && !job->cgroups && !filters)
        argp_error(state, "--diff with a cgroup needs a cgroup to compare it with");
    if (options->baseline == BASELINE_CGROUP && strchr(options->diff, ','))
        argp_error(state, "--diff takes one cgroup");
}

static void complete(struct profile_options *options, struct argp_state *state)
{
    parse_baseline(options);
    check(options, state);
    if (!options->has_duration && !options->job.command)
        options->job.timeout_ns = DEFAULT_DURATION_NS;
    if (options->past && !options->until_ns)
        options->until_ns = clock_ns(CLOCK_REALTIME);
    if (options->past && options->since_ns >= options->until_ns)
        argp_error(state, "the period must begin in the past, and before it ends");
    if (options->output && strcmp(options->output, "-") == 0)
        options->output = NULL;
    if (!options->has_format && options->output)
        options->format = render_format_of_path(options->output, RENDER_HTML);
    if (options->format == RENDER_PPROF && !options->output && isatty(STDOUT_FILENO))
        argp_error(state, "pprof is not for a terminal: name a file with -o");
}

static int parse_value(struct profile_options *options, int key, const char *argument, struct reason *reason)
{
    switch (key) {
    case 'd':
        options->has_duration = true;
        return units_parse_duration(argument, &options->job.timeout_ns, reason);
    case 'F':
        if (units_parse_number(argument, &options->frequency, NULL) < 0 || options->frequency == 0)
            return reason_set(reason, -EINVAL, "\"%s\" is not a number of samples a second", argument);
        return 0;
    case OPTION_SINCE:
        options->past = true;
        return timestamp_parse(argument, clock_ns(CLOCK_REALTIME), &options->since_ns, reason);
    case OPTION_UNTIL:
        return timestamp_parse(argument, clock_ns(CLOCK_REALTIME), &options->until_ns, reason);
    default:
        options->has_format = true;
        return render_parse_format(argument, &options->format, reason);
    }
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct profile_options *options = state->input;
    struct reason reason;
    switch (key) {
    case ARGP_KEY_INIT:
        job_options_attach(&options->job, children, state);
        state->child_inputs[ARRAY_SIZE(children) - 2] = options->filter;
        return 0;
    case ARGP_KEY_ARG:
        /* Only what follows "--" is a command. */
        return state->quoted ? ARGP_ERR_UNKNOWN : -job_options_append(&options->job.cgroups, argument);
    case ARGP_KEY_END:
        complete(options, state);
        return 0;
    case 'd':
    case 'F':
    case OPTION_SINCE:
    case OPTION_UNTIL:
    case OPTION_FORMAT:
        if (parse_value(options, key, argument, &reason) < 0)
            argp_error(state, "%s", reason.text);
        return 0;
    case OPTION_TIMEOUT:
        options->has_duration = true;
        options->job.timeout_ns = job_options_parse_ms("--timeout", argument, state);
        return 0;
    case 'e':
        options->event = argument;
        return 0;
    case OPTION_OFF_CPU:
        options->off_cpu = true;
        return 0;
    case 'v':
        options->verbose = true;
        return 0;
    case 'i':
        options->input = argument;
        return 0;
    case 'o':
        options->output = argument;
        return 0;
    case OPTION_DIFF:
        options->diff = argument;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

void profile_options_parse(struct profile_options *options, int argc, char **argv)
{
    static const struct argp argp = {
        option_table, parse_option, "[CGROUP|UNIT...] [-- COMMAND...]\n--since TIME [CGROUP|UNIT...]",
        "Show where cgroups, processes or a command spend their time; with none, the whole host.", children};
    options->filter = json_object_new_object();
    if (!options->filter)
        exit(complain("out of memory"));
    usage_parse(&argp, argc, argv, options);
}

void profile_options_release(struct profile_options *options)
{
    job_options_release(&options->job);
    json_object_put(TAKE(options->filter));
}
