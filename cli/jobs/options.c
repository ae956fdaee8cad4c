#include "cli/jobs/options.h"

#include <string.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/cpulist.h"
#include "lib/base/units.h"

enum {
    OPTION_CONTROL = 0x7100,
    OPTION_TIMEOUT,
};

int job_options_append(char **list, const char *items)
{
    char *joined;
    if (asprintf(&joined, "%s%s%s", *list ?: "", *list ? "," : "", items) < 0)
        return -ENOMEM;
    free(*list);
    *list = joined;
    return 0;
}

uint64_t job_options_parse_ms(const char *option, const char *text, struct argp_state *state)
{
    uint64_t ns = 0;
    struct reason reason;
    if (units_parse_number(text, &ns, NULL) == 0)
        ns = ns > INT64_MAX / NS_PER_MS ? UINT64_MAX : ns * NS_PER_MS;
    else if (!strpbrk(text, "smhdSMHD") || units_parse_duration(text, &ns, &reason) < 0)
        argp_error(state, "%s: \"%s\" is neither milliseconds nor a time such as 2s", option, text);
    if (ns > INT64_MAX)
        argp_error(state, "%s: \"%s\" is too long", option, text);
    return ns;
}

/* As pgrep and pidof print them, ids may also be separated by spaces or newlines. */
static error_t append_ids(char **list, const char *ids, struct argp_state *state)
{
    if (ids[strspn(ids, "0123456789" JOB_ID_SEPARATORS)] || !strpbrk(ids, "123456789"))
        argp_error(state, "\"%s\" is not a list of ids such as 120,345", ids);
    return -job_options_append(list, ids);
}

static void check_control(const char *text, struct argp_state *state)
{
    const char *names = strchr(text, ':');
    if ((strncmp(text, "fifo:", 5) != 0 && strncmp(text, "fd:", 3) != 0) || !names[1] || names[1] == ',')
        argp_error(state, "--control takes fifo:CTL[,ACK] or fd:N[,M]");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct job_options *options = state->input;
    struct reason reason;
    struct cpulist cpus;
    switch (key) {
    case 'p':
        return append_ids(&options->pids, argument, state);
    case 't':
        return append_ids(&options->tids, argument, state);
    case 'G':
        return -job_options_append(&options->cgroups, argument);
    case 'a':
        options->all_cpus = true;
        return 0;
    case 'C':
        if (cpulist_parse(argument, &cpus, &reason) < 0)
            argp_error(state, "%s", reason.text);
        options->cpus = argument;
        return 0;
    case OPTION_CONTROL:
        check_control(argument, state);
        options->control = argument;
        return 0;
    case 'D':
        options->delay_ms = strcmp(argument, "-1") == 0
                                ? -1
                                : (int64_t)(job_options_parse_ms("--delay", argument, state) / NS_PER_MS);
        return 0;
    case OPTION_TIMEOUT:
        options->timeout_ns = job_options_parse_ms("--timeout", argument, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t parse_command(int key, char *argument, struct argp_state *state)
{
    struct job_options *options = state->input;
    if (key == ARGP_KEY_ARG) {
        options->command = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    }
    if (key == ARGP_KEY_END && options->cgroups && (options->pids || options->tids))
        argp_error(state, "name either cgroups or processes and threads, not both");
    return ARGP_ERR_UNKNOWN;
}

static const struct argp_option task_options[] = {
    {"pid", 'p', "PID,...", 0, "Attach to these processes"},
    {"tid", 't', "TID,...", 0, "Attach to these threads"},
    {0},
};

static const struct argp_option cpu_options[] = {
    {"all-cpus", 'a', NULL, 0, "Watch everything, on all CPUs"},
    {"cpu", 'C', "LIST", 0, "Watch these CPUs, such as 0,2-3"},
    {0},
};

static const struct argp_option cgroup_options[] = {
    {"cgroup", 'G', "NAME,...", 0, "Watch these cgroups and all below them, by path or unit name"},
    {0},
};

static const struct argp_option control_options[] = {
    {"control", OPTION_CONTROL, "fifo:CTL[,ACK]|fd:N[,M]", 0, "Take commands from a pipe, as perf does"},
    {"delay", 'D', "MS", 0, "Begin after this long; with -1, on the command \"enable\""},
    {"timeout", OPTION_TIMEOUT, "MS", 0, "Stop after this long"},
    {0},
};

const struct argp job_argp_command = {.parser = parse_command};
const struct argp job_argp_tasks = {task_options, parse_option};
const struct argp job_argp_cpus = {cpu_options, parse_option};
const struct argp job_argp_cgroups = {cgroup_options, parse_option};
const struct argp job_argp_control = {control_options, parse_option};

void job_options_attach(struct job_options *options, const struct argp_child *children,
                        struct argp_state *state)
{
    for (size_t i = 0; children[i].argp; i++)
        state->child_inputs[i] = options;
}

bool job_options_have_target(const struct job_options *options)
{
    return options->command || options->pids || options->tids || options->cgroups || options->cpus ||
           options->all_cpus;
}

void job_options_release(struct job_options *options)
{
    free(TAKE(options->pids));
    free(TAKE(options->tids));
    free(TAKE(options->cgroups));
}
