/* Runs a job in the daemon from start to end, with its workload, control pipes and the caller's signals. */
#pragma once

#include <json-c/json.h>
#include <sys/resource.h>

#include "cli/jobs/options.h"

/* Hooks may be NULL. One that fails has complained, and returns negative errno, which cancels the job. */
struct job_request {
    const char *method;             /* "io.perfd.Stat.Run" */
    struct json_object *parameters; /* the command's own; "job" is put into it, and it stays the caller's */
    const int *fds;                 /* the command's own, which get the indexes from 0; they stay open */
    unsigned n_fds;

    /* Every reply, also the first, which has "ready", and the last. Messages have been printed already. */
    int (*reply)(void *context, struct json_object *parameters);
    /* Sees each reply's text first, to save parsing large ones. Returns 1 if that was all, else 0. */
    int (*raw_reply)(void *context, const char *parameters, size_t size);
    /* Called while `watch_fd` is readable or hung up, until it returns 0 for "no more". Not after the last
     * reply. */
    int (*readable)(void *context);
    int watch_fd;
    int (*tick)(void *context);
    unsigned tick_ms;
    /* SIGINT, SIGTERM, SIGHUP or SIGQUIT has arrived. */
    void (*signalled)(void *context);
    void *context;

    bool snapshot_on_sigusr2;
    bool stdout_is_taken; /* the workload's stdout goes to stderr, as with record -o - */
};

struct job_outcome {
    bool completed; /* the job gave its last reply and no error, and the workload, if any, could be run */
    bool shut_down; /* it was cut short by the daemon's end */
    int signal;     /* the last of SIGINT, SIGTERM, SIGHUP and SIGQUIT that arrived, or 0 */
    struct rusage usage; /* the workload's */
};

/*
 * Forks the workload, holds it until the job is ready, and returns when both have ended. A signal goes to the
 * workload; with none, or the second time, it stops the job, which still reports. A workload that outlives
 * its job gets SIGTERM. SIGPIPE is ignored from here on, though not in the workload.
 *
 * Returns the exit status: the workload's, as a shell gives it; else 0, or 1 after a complaint. `outcome` may
 * be NULL.
 */
int job_run(const struct job_options *options, const struct job_request *request,
            struct job_outcome *outcome);
