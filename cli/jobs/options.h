/* The options that commands which run a job share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/usage.h"

#define JOB_ID_SEPARATORS ", \t\r\n"

/* Zeroed is no target: all CPUs. Lists are separated by commas. */
struct job_options {
    char **command; /* the workload, ending with NULL; or NULL */
    char *pids, *tids;
    char *cgroups; /* paths from the hierarchy's root, folders in cgroupfs, or unit names */
    const char *cpus;
    bool all_cpus;
    const char *control;
    int64_t delay_ms; /* -1 starts disabled */
    uint64_t timeout_ns;
};

/*
 * Children for a command's argp: take those that apply. The command's own short options hide theirs. Their
 * keys for long options are from 0x7100 on.
 */
extern const struct argp job_argp_command; /* [--] COMMAND..., and the checks that targets fit together */
extern const struct argp job_argp_tasks;   /* -p --pid, -t --tid */
extern const struct argp job_argp_cpus;    /* -a --all-cpus, -C --cpu */
extern const struct argp job_argp_cgroups; /* -G --cgroup */
extern const struct argp job_argp_control; /* --control, -D --delay MS, --timeout MS */

/* Call it at ARGP_KEY_INIT with the command's children, all of which must be from above. */
void job_options_attach(struct job_options *options, const struct argp_child *children,
                        struct argp_state *state);

/* Milliseconds as perf takes them, or a time with a unit. Returns nanoseconds, or exits. */
uint64_t job_options_parse_ms(const char *option, const char *text, struct argp_state *state);

/* Adds to a comma list on the heap. */
int job_options_append(char **list, const char *items);

/* Whether a command, a task, a cgroup or CPUs are named. */
bool job_options_have_target(const struct job_options *options);

/* Suits AUTO(). */
void job_options_release(struct job_options *options);
