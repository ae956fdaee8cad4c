#include "cli/stat/options.h"

#include "lib/base/units.h"

#define DEFAULT_EVENTS                                                                                       \
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"

enum {
    OPTION_FOR_EACH_CGROUP = 0x100,
    OPTION_INTERVAL_COUNT,
    OPTION_APPEND,
    OPTION_LOG_FD,
    OPTION_NO_BIG_NUM,
    OPTION_BPF_COUNTERS,
};

static const struct argp_option option_table[] = {
    {"event", 'e', "LIST", 0, "Count these events; {a,b} is a group"},
    {"detailed", 'd', NULL, 0, "Count cache events too; up to three times"},
    {"cgroup", 'G', "NAME,...", 0, "Count each event in the cgroup at its place in this list, or all in one"},
    {"for-each-cgroup", OPTION_FOR_EACH_CGROUP, "NAME,...", 0,
     "Count all events in each of these cgroups: names or regular expressions"},
    {"no-aggr", 'A', NULL, 0, "Show each CPU by itself"},
    {"no-inherit", 'i', NULL, 0, "Do not count new children and threads"},
    {"interval-print", 'I', "MS", 0, "Show what was counted in each interval"},
    {"interval-count", OPTION_INTERVAL_COUNT, "N", 0, "Stop after this many intervals"},
    {"repeat", 'r', "N", 0, "Run the command N times and show the means; 0 is for ever"},
    {"field-separator", 'x', "SEP", 0, "Print CSV"},
    {"json-output", 'j', NULL, 0, "Print one JSON object a line"},
    {"json", 0, NULL, OPTION_ALIAS},
    {"output", 'o', "FILE", 0, "Print to a file, not to stderr"},
    {"append", OPTION_APPEND, NULL, 0, "Add to that file"},
    {"log-fd", OPTION_LOG_FD, "FD", 0, "Print to this file descriptor"},
    {"no-big-num", OPTION_NO_BIG_NUM, NULL, 0, "Leave out the locale's thousands separators"},
    /* perf's scripts have these, and they ask for what happens anyway. */
    {"big-num", 'B', NULL, OPTION_HIDDEN},
    {"bpf-counters", OPTION_BPF_COUNTERS, NULL, OPTION_HIDDEN},
    {0},
};

static const struct argp_child children[] = {
    {&job_argp_command}, {&job_argp_tasks}, {&job_argp_cpus}, {&job_argp_control}, {0},
};

static uint64_t parse_number(const char *option, const char *text, struct argp_state *state)
{
    uint64_t value = 0;
    if (units_parse_number(text, &value, NULL) < 0 || value > INT_MAX)
        argp_error(state, "%s: \"%s\" is not a whole number in range", option, text);
    return value;
}

static int complete_events(struct stat_options *options)
{
    static const char *const details[] = {
        "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
        "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
        "L1-dcache-prefetches,L1-dcache-prefetch-misses",
    };
    bool system_wide = options->job.all_cpus || options->job.cpus;
    const char *defaults = system_wide ? "cpu-clock," DEFAULT_EVENTS : "task-clock," DEFAULT_EVENTS;
    int r = options->events ? 0 : job_options_append(&options->events, defaults);
    for (size_t i = 0; r == 0 && i < MIN(options->detail, ARRAY_SIZE(details)); i++)
        r = job_options_append(&options->events, details[i]);
    return r;
}

static error_t complete(struct stat_options *options, struct argp_state *state)
{
    struct job_options *job = &options->job;
    bool by_cgroup = options->cgroups || options->each_cgroup, has_tasks = job->pids || job->tids;
    if (options->cgroups && options->each_cgroup)
        argp_error(state, "give either -G or --for-each-cgroup");
    if (has_tasks && by_cgroup)
        argp_error(state, "name either cgroups or processes and threads, not both");
    if (has_tasks && (job->all_cpus || job->cpus)) {
        complain("-p and -t take precedence over -a and -C");
        job->all_cpus = false;
        job->cpus = NULL;
    }
    job->all_cpus |= by_cgroup || !job_options_have_target(job);
    if (options->per_cpu && !job->all_cpus && !job->cpus)
        argp_error(state, "-A needs -a or -C");
    if (options->interval_count && !options->interval_ns)
        argp_error(state, "--interval-count needs -I");
    if (options->repeat != 1 && !job->command)
        argp_error(state, "-r needs a command");
    if (options->format == STAT_JSON && options->separator)
        argp_error(state, "give either -x or -j");
    if (options->separator)
        options->format = STAT_CSV;
    return -complete_events(options);
}

static error_t parse_output_option(int key, char *argument, struct argp_state *state)
{
    struct stat_options *options = state->input;
    switch (key) {
    case 'x':
        if (!*argument)
            argp_error(state, "-x needs a separator");
        options->separator = strcmp(argument, "\\t") == 0 ? "\t" : argument;
        return 0;
    case 'j':
        options->format = STAT_JSON;
        return 0;
    case 'o':
        options->output = strcmp(argument, "-") == 0 ? NULL : argument; /* perf takes it for stderr */
        return 0;
    case OPTION_APPEND:
        options->append = true;
        return 0;
    case OPTION_LOG_FD:
        options->output_fd = (int)parse_number("--log-fd", argument, state);
        return 0;
    case 'B':
    case OPTION_NO_BIG_NUM:
        options->plain_numbers = key != 'B';
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct stat_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        job_options_attach(&options->job, children, state);
        return 0;
    case 'e':
        return -job_options_append(&options->events, argument);
    case 'd':
        options->detail++;
        return 0;
    case 'G':
        return -job_options_append(&options->cgroups, argument);
    case OPTION_FOR_EACH_CGROUP:
        return -job_options_append(&options->each_cgroup, argument);
    case 'A':
        options->per_cpu = true;
        return 0;
    case 'i':
        options->no_inherit = true;
        return 0;
    case 'I':
        options->interval_ns = job_options_parse_ms("-I", argument, state);
        return 0;
    case OPTION_INTERVAL_COUNT:
        options->interval_count = parse_number("--interval-count", argument, state);
        return 0;
    case 'r':
        options->repeat = parse_number("-r", argument, state);
        return 0;
    case OPTION_BPF_COUNTERS:
        return 0;
    case ARGP_KEY_END:
        return complete(options, state);
    default:
        return parse_output_option(key, argument, state);
    }
}

void stat_options_parse(struct stat_options *options, int argc, char **argv)
{
    static const struct argp argp = {
        option_table,
        parse_option,
        "[[--] COMMAND...]",
        "Count events for a command, processes, CPUs or cgroups, as perf stat does.\v"
        "Examples:\n"
        "  perfctl stat -- make\n"
        "  perfctl stat -p 4211 -e cycles,instructions --timeout 5000\n"
        "  perfctl stat --for-each-cgroup '^system.slice/' -I 1000 -j",
        children,
    };
    *options = (struct stat_options){.repeat = 1, .output_fd = STDERR_FILENO};
    usage_parse(&argp, argc, argv, options);
}

void stat_options_release(struct stat_options *options)
{
    job_options_release(&options->job);
    free(options->events);
    free(options->cgroups);
    free(options->each_cgroup);
}
