/*
 * Moves lines from a kernel buffer into a client's pipe, on the loop. While the pipe is full the source is
 * left alone, so a slow reader costs one buffer here, and the kernel drops and counts the rest.
 */
#pragma once

#include "daemon/fdset.h"
#include "lib/base/buffer.h"

/* A source stops adding lines at this size. The buffer has room for one line more, of STREAM_LINE_ROOM. */
#define STREAM_BATCH_SIZE (128U << 10)
#define STREAM_LINE_ROOM (128U << 10)

struct stream;

enum stream_fill {
    STREAM_EMPTY,   /* there was nothing, whatever poll said */
    STREAM_DRAINED, /* there was something, and it is all taken */
    STREAM_MORE,
    STREAM_END,
};

struct stream_hooks {
    /* Appends whole lines, with a bounded effort. Returns an enum stream_fill or negative errno. */
    int (*fill)(void *context, struct buffer *out);
    /* Called once, and last: 0 after all was delivered, -EPIPE if the reader left, else the
     * source's error. Both fds are closed by then. */
    void (*ended)(void *context, int error);
    void *context;
};

/* Puts copies of both fds into `set`. `source` is polled, and `output` is a pipe. */
int stream_new(struct event_base *base, struct fdset *set, int source, int output,
               const struct stream_hooks *hooks, struct stream **result);

/* Ends once the source, which must have been turned off, is empty. */
void stream_drain(struct stream *stream);

/* From now on a full pipe is the same as a closed one, and draining does not wait for the loop. */
void stream_hurry(struct stream *stream);

/* Before or after the fd set is freed. */
void stream_free(struct stream *stream);

/* The line that stands for records which the kernel dropped. `cpu` may be -1. */
void stream_add_lost(struct buffer *out, uint64_t count, int cpu, bool json);
