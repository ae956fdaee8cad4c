#include "daemon/trace/stream.h"

#include <fcntl.h>
#include <inttypes.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"

/* A busy source is read at this interval instead of being polled: each wake-up costs the traced task. */
#define REST_NS (4 * NS_PER_MS)
/* A source that polls as readable and has nothing is asked less and less often. */
#define REST_MAX_NS (128 * NS_PER_MS)

struct stream {
    struct stream_hooks hooks;
    struct fdset_entry *source, *output;
    int output_fd;
    struct event *timer, *writable;
    struct buffer lines;
    size_t sent;
    int last_fill; /* what is to follow once `lines` are sent */
    uint64_t rest_ns;
    bool poll_next, draining, hurried, over;
};

static void step_after(struct stream *stream, uint64_t ns)
{
    struct timeval delay = clock_timeval(ns);
    evtimer_add(stream->timer, &delay);
}

static void step_soon(struct stream *stream)
{
    stream->poll_next = false;
    if (!stream->over)
        step_after(stream, 0);
}

static void close_fds(struct stream *stream)
{
    stream->over = true;
    if (stream->source)
        fdset_remove(stream->source);
    if (stream->output)
        fdset_remove(stream->output);
    if (stream->timer)
        evtimer_del(stream->timer);
}

static void end(struct stream *stream, int error)
{
    close_fds(stream);
    stream->hooks.ended(stream->hooks.context, error);
}

static int send_lines(struct stream *stream)
{
    if (!stream->output)
        return -EPIPE;
    while (stream->sent < stream->lines.size) {
        ssize_t size = TEMP_FAILURE_RETRY(
            write(stream->output_fd, stream->lines.data + stream->sent, stream->lines.size - stream->sent));
        if (size < 0)
            return errno == EAGAIN && stream->hurried ? -EPIPE : negative_errno();
        stream->sent += (size_t)size;
    }
    stream->sent = stream->lines.size = 0;
    return 0;
}

static void fill(struct stream *stream)
{
    int result = stream->hooks.fill(stream->hooks.context, &stream->lines);
    if (result == -EAGAIN)
        result = STREAM_EMPTY;
    else if (result == -EINTR)
        result = STREAM_DRAINED;
    if (result == STREAM_EMPTY && (stream->draining || !stream->source))
        result = STREAM_END;
    if (stream->lines.failed) {
        stream->lines.size = 0;
        result = -ENOMEM;
    }
    stream->last_fill = result;
}

static void step(struct stream *stream)
{
    if (stream->source)
        fdset_set_paused(stream->source, true);
    if (stream->lines.size == 0 && stream->output)
        fill(stream);

    int error = send_lines(stream);
    if (error == -EAGAIN) {
        event_add(stream->writable, NULL);
    } else if (error || stream->last_fill < 0 || stream->last_fill == STREAM_END) {
        end(stream, error ?: MIN(stream->last_fill, 0));
    } else if (stream->last_fill == STREAM_MORE || stream->draining) {
        step_soon(stream);
    } else {
        stream->poll_next = stream->last_fill == STREAM_EMPTY;
        stream->rest_ns = stream->poll_next ? MIN(stream->rest_ns * 2, REST_MAX_NS) : REST_NS / 2;
        step_after(stream, MAX(stream->rest_ns, REST_NS));
    }
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct stream *stream = context;
    if (stream->poll_next && stream->source) {
        stream->poll_next = false;
        fdset_set_paused(stream->source, false);
    } else {
        step(stream);
    }
}

static void on_readable(void *context, int fd)
{
    struct stream *stream = context;
    fdset_set_paused(stream->source, true);
    step_soon(stream);
}

static void on_source_gone(void *context, int fd)
{
    struct stream *stream = context;
    stream->source = NULL;
    step_soon(stream);
}

static void on_output_gone(void *context, int fd)
{
    struct stream *stream = context;
    stream->output = NULL;
    if (stream->writable)
        event_free(TAKE(stream->writable));
    step_soon(stream);
}

static int add_fds(struct stream *stream, struct fdset *set, int source, int output)
{
    int copy = fcntl(source, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return negative_errno();
    int error = fdset_add(set, copy, FDSET_POLLED, &(struct fdset_hooks){on_readable, on_source_gone, stream},
                          &stream->source);
    if (error)
        return error;
    stream->output_fd = fcntl(output, F_DUPFD_CLOEXEC, 0);
    if (stream->output_fd < 0)
        return negative_errno();
    /* The writing end of a pipe polls as readable only once its reader has gone. */
    return fdset_add(set, stream->output_fd, FDSET_POLLED,
                     &(struct fdset_hooks){NULL, on_output_gone, stream}, &stream->output);
}

DEFINE_CLEANUP(struct stream *, stream_free)

int stream_new(struct event_base *base, struct fdset *set, int source, int output,
               const struct stream_hooks *hooks, struct stream **result)
{
    if (fcntl(output, F_SETFL, O_NONBLOCK) < 0)
        return negative_errno();
    AUTO(stream_freep) struct stream *stream = malloc(sizeof *stream);
    if (!stream)
        return -ENOMEM;
    *stream =
        (struct stream){.hooks = *hooks, .rest_ns = REST_NS, .timer = evtimer_new(base, on_event, stream)};
    if (!stream->timer || !buffer_reserve(&stream->lines, STREAM_BATCH_SIZE + STREAM_LINE_ROOM))
        return -ENOMEM;
    int error = add_fds(stream, set, source, output);
    if (error)
        return error;
    stream->writable = event_new(base, stream->output_fd, EV_WRITE, on_event, stream);
    if (!stream->writable)
        return -ENOMEM;
    *result = TAKE(stream);
    return 0;
}

/* At shutdown the loop no longer runs. */
static void carry_on(struct stream *stream)
{
    step_soon(stream);
    while (stream->draining && stream->hurried && !stream->over)
        step(stream);
}

void stream_drain(struct stream *stream)
{
    stream->draining = true;
    carry_on(stream);
}

void stream_hurry(struct stream *stream)
{
    stream->hurried = true;
    carry_on(stream);
}

void stream_free(struct stream *stream)
{
    if (!stream)
        return;
    close_fds(stream);
    if (stream->timer)
        event_free(stream->timer);
    buffer_release(&stream->lines);
    free(stream);
}

void stream_add_lost(struct buffer *out, uint64_t count, int cpu, bool json)
{
    buffer_printf(out, json ? "{\"lost\":%" PRIu64 : "LOST %" PRIu64 " records", count);
    if (cpu >= 0)
        buffer_printf(out, json ? ",\"cpu\":%d" : " on CPU %d", cpu);
    buffer_add_text(out, json ? "}\n" : "\n");
}
