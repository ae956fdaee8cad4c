/* perfctl: finds the command and runs it. */

#include <string.h>

#include "cli/commands.h"
#include "cli/usage.h"
#include "lib/base/basics.h"
#include "lib/base/buffer.h"

struct command {
    const char *name;
    int (*run)(int argc, char **argv); /* NULL for libexec/perfctl-NAME */
    const char *summary;
};

static const struct command commands[] = {
    {"counts", command_counts, "Show totals per cgroup"},
    {"top", NULL, "Watch cgroups live"},
    {"report", command_report, "Show usage over a period, on this host or across the fleet"},
    {"context", command_context, "Show throttling, memory, I/O and pressure per cgroup"},
    {"status", command_status, "Show the daemon's health and its own cost"},
    {"list", command_list, "List the events that this host has"},
    {"pause", command_pause, "Release the hardware counters for other tools"},
    {"resume", command_resume, "Take the hardware counters again"},
    {"reload", command_reload, "Re-read the configuration"},
    {"stat", command_stat, "Count events for a command, processes, CPUs or cgroups"},
    {"record", command_record, "Sample events into a perf.data file"},
    {"trace", command_trace, "Trace system calls"},
    {"ftrace", command_ftrace, "Trace kernel functions and tracepoints"},
    {"profile", NULL, "Make a flame graph of a cgroup, a process or a command"},
    {"decode", NULL, "Decode Arm CoreSight trace from a perf.data file"},
};

const char *argp_program_version = "perfctl " PACKAGE_VERSION;

static int run(const struct command *command, int argc, char **argv)
{
    char name[32];
    snprintf(name, sizeof name, "perfctl %s", command->name);
    argv[0] = name;
    return command->run ? command->run(argc, argv) : run_libexec(command->name, argv);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_STD_HELP ^ ARGP_HELP_EXIT_OK ^ ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (strcmp(commands[i].name, argument) == 0) {
            int status = run(&commands[i], state->argc - state->next + 1, state->argv + state->next - 1);
            exit(fflush(stdout) == 0 && !ferror(stdout) ? status : complain("cannot write the output: %m"));
        }
    argp_error(state, "there is no command \"%s\"", argument);
    return EINVAL;
}

static char *list_commands(int key, const char *text, void *input)
{
    if (key != ARGP_KEY_HELP_POST_DOC)
        return text ? strdup(text) : NULL;
    struct buffer list = {0};
    buffer_add_text(&list, "Commands:\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        buffer_printf(&list, "  %-8s %s\n", commands[i].name, commands[i].summary);
    buffer_add_text(&list, "\nRun \"perfctl COMMAND --help\" for a command's options.");
    return buffer_take(&list);
}

int main(int argc, char **argv)
{
    static const struct argp argp = {
        .parser = parse_option,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = "Read perfd's counts, and record, profile and trace through it.\v",
        .help_filter = list_commands,
    };
    usage_parse(&argp, argc, argv, NULL);
    return EXIT_USAGE;
}
