/*
 * What all jobs share: a `more` call, a target, an fd set, control pipes, and one way to end.
 *
 *   job_new() -> open (worker) -> start -> job_ready() -> running -> finish -> job_finish() -> free
 *
 * Whatever ends a job, `finish` runs once if `start` succeeded, and `free` runs once in any case. No hook is
 * called from inside a job_*() function, but for `free` from a job_new() that fails.
 */
#pragma once

#include "daemon/daemon.h"
#include "daemon/fdset.h"
#include "daemon/jobs/target.h"
#include "daemon/socket/server.h"

/*
 * For the description of an interface whose method runs a job:
 *
 *   JOB_TYPES "method Run(job: Job, mine: int) -> (" JOB_REPLY_FIELDS ", result: ?int)\n"
 *
 * Members that end in Fd are indexes into the request's fds. perfctl puts a command's own fds first.
 */
#define JOB_TYPES                                                                                            \
    "type JobTask (pid: int, tid: ?int, pidFd: ?int)\n"                                                      \
    "type JobCgroup (path: ?string, folderFd: ?int)\n"                                                       \
    "type JobControl (commandFd: int, ackFd: ?int)\n"                                                        \
    "type Job (workload: ?JobTask, tasks: ?[]JobTask, cgroups: ?[]JobCgroup, allCpus: ?bool, cpus: "         \
    "?string,\n"                                                                                             \
    "  controls: ?[]JobControl, disabled: ?bool, delayNs: ?int, timeoutNs: ?int)\n"
#define JOB_REPLY_FIELDS "ready: ?int, message: ?string, ended: ?string"

struct job;

enum job_ending {
    JOB_RUNNING,
    JOB_TARGET_EXITED,
    JOB_STOPPED, /* by `stop` on a control pipe, which is also what Ctrl-C does, or by its type */
    JOB_TIMED_OUT,
    JOB_FAILED,      /* job_fail() */
    JOB_CLIENT_GONE, /* job_call() is NULL */
    JOB_SHUTDOWN,
};

/* A control hook returns this if it calls job_command_done() later. Acknowledgement and commands wait. */
#define JOB_PENDING 1

/* All but `name` and `free` may be NULL. */
struct job_type {
    const char *name; /* "stat" */
    /* On a worker, alone with the context: parse events, open them, load BPF. It may call job_target(). */
    int (*open)(void *context, struct reason *reason);
    /* Adds fds to job_fds(), and calls job_ready() or job_fail(), now or later. All is still disabled. */
    int (*start)(void *context, struct reason *reason);

    /*
     * For control pipes, for the delay and for JOB_ENABLE_NOW. `event` is NULL for all; -ENOENT if there is
     * none of that name. The job itself says "Events enabled" and the like.
     */
    int (*enable)(void *context, const char *event, bool enabled);
    int (*snapshot)(void *context);
    /* Appends a line for each event. `option` is 0, 'v', 'g' or 'F'. */
    void (*evlist)(void *context, char option, struct buffer *out);
    /* The call has room again after call_flush() said no. */
    void (*drained)(void *context);

    /*
     * Drains, and calls job_finish(), now or later. It can come before job_ready(), or while a command is
     * pending. The fd set is still polled.
     */
    void (*finish)(void *context);
    /* After `finish`: the client has gone or the daemon is stopping. Wait for nothing but workers. */
    void (*hurry)(void *context);
    /* After the last reply, and after the fd set's destructors. Gets half-built contexts too. */
    void (*free)(void *context);
};

/*
 * Begins a job from `parameters`.job. It takes over the call and `context`: on failure it has answered the
 * one and freed the other. Read your own parameters and take your own fds first. Sets *job before any hook
 * runs.
 */
int job_new(struct daemon *daemon, struct call *call, struct json_object *parameters,
            const struct job_type *type, void *context, struct job **job);

const struct job_target *job_target(const struct job *job);
struct fdset *job_fds(struct job *job);
enum job_ending job_ending(const struct job *job);

/* For replies of your own, with REPLY_CONTINUES. NULL once the client has gone. Leave its hooks alone. */
struct call *job_call(struct job *job);

enum job_enabling {
    JOB_ENABLE_NOW,     /* `enable` is called after job_ready(), before the client hears of it */
    JOB_ENABLE_ON_EXEC, /* the target is the workload alone: arrange to begin at its exec, with no `enable` */
    JOB_ENABLE_LATER,   /* after the delay, or by a control pipe */
};

/* Valid from `open` on, in any thread. */
enum job_enabling job_enabling(const struct job *job);

/* Lets the client release its workload, and starts the control pipes, the delay and the timeout. */
void job_ready(struct job *job);
void job_command_done(struct job *job);

/* Whole lines for the client's stderr, without the last newline. Dropped if the client is far behind. */
void job_say(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Both lead to `finish`. The first ending counts, but a failure replaces any other, also during `finish`. */
void job_stop(struct job *job);
void job_fail(struct job *job, int error, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Sends the last reply: `result`, which it takes over and may be NULL, and then any failure. */
void job_finish(struct job *job, struct json_object *result);

/* Ends every job and waits until all are freed. For the `stop` hook of a feature whose jobs use its state. */
void jobs_drain(struct jobs *jobs);
