/*
 * What trace and ftrace jobs share: a stream into the client's pipe, and the order in which things end.
 * Tracing is turned off, the buffers are drained, the tracer is closed, and only then the job replies.
 */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/trace/stream.h"

#define SESSION_PARAMETERS "job: Job, outputFd: int, json: ?bool, bufferBytes: ?int"

/* A tracer's context begins with this, which is filled in before its `open`. */
struct session_setup {
    const struct job_target *target;
    int hierarchy_id;
    pid_t client;
    bool json, from_exec;
    uint64_t buffer_bytes; /* 0 for the default */

    /* For `open` to set, and still the tracer's: one that polls as readable when there are records, and, or
     * else -1, one that does when `refresh` is due. */
    int source_fd, refresh_fd;
    const char *warning;
};

/* The first four run on a worker, one at a time, because they take locks that the kernel holds for long.
 * `fill` runs on the loop, also beside `enable` and `refresh`. */
struct tracer {
    const char *name;
    int (*open)(void *context, struct reason *reason);
    int (*enable)(void *context, bool enabled, struct reason *reason);
    int (*refresh)(void *context, struct reason *reason);
    /* Gives back all that the kernel holds, also after a failed `open`. */
    void (*close)(void *context);

    int (*fill)(void *context, struct buffer *out);
    void (*refreshed)(void *context); /* on the loop, after each `refresh` */
    /* After `close`, adds to the last reply. */
    void (*report)(void *context, struct json_object *reply);
    void (*free)(void *context);
};

/* Takes over the call and the context, which begins with `setup`. */
void session_run(struct daemon *daemon, struct call *call, struct json_object *parameters,
                 const struct tracer *tracer, struct session_setup *setup);

/* A copy of an array of strings, ending with NULL, in one allocation. Absent is empty; NULL is no memory. */
const char **session_strings(struct json_object *parameters, const char *member);

void session_put(struct json_object *object, const char *member, uint64_t value);
