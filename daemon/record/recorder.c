#include "daemon/record/recorder.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "daemon/thread.h"
#include "lib/base/clock.h"

#define FLUSH_INTERVAL_NS NS_PER_S
#define HURRY_NS NS_PER_S
#define PIPE_BYTES (1 << 20)
#define PIDS_SLACK 4096

struct recorder {
    struct own_thread thread;
    int orders_fd, news_fd;
    atomic_uint orders, news;
    atomic_int next_fd;

    /* The thread's own. */
    struct source *source;
    const struct record_request *request;
    int fd;
    struct perfdata_writer *writer;
    uint64_t opening_bytes, switch_at_ns, give_up_at_ns;
    bool wants_file;
    bool woken; /* while it waited for the pipe */
    size_t pids_kept;
    struct recorder_result result;
};

static void tell(struct recorder *recorder, unsigned news)
{
    atomic_fetch_or(&recorder->news, news);
    eventfd_write(recorder->news_fd, 1);
}

/* Waits for an order, for `fd` to be writable or with -1 for exits, or for the deadline unless it is 0. */
static void wait_until(struct recorder *recorder, int fd, uint64_t deadline_ns)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    int timeout_ms = deadline_ns ? (int)howmany(MAX(deadline_ns, now) - now, NS_PER_MS) : -1;
    const struct exits *exits = fd < 0 ? recorder->source->exits : NULL;
    struct pollfd fds[] = {
        {recorder->orders_fd, POLLIN}, {fd, POLLOUT}, {exits ? exits_fd(exits) : -1, POLLIN}};
    if (poll(fds, ARRAY_SIZE(fds), timeout_ms) > 0 && fds[0].revents) {
        eventfd_read(recorder->orders_fd, &(eventfd_t){0});
        recorder->woken |= fd >= 0;
    }
}

static int wait_for_pipe(void *context)
{
    struct recorder *recorder = context;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!recorder->give_up_at_ns && atomic_load(&recorder->orders) & RECORDER_HURRY)
        recorder->give_up_at_ns = now + HURRY_NS;
    if (recorder->give_up_at_ns && now >= recorder->give_up_at_ns)
        return -ETIMEDOUT;
    wait_until(recorder, recorder->fd, recorder->give_up_at_ns);
    return 0;
}

static int begin_file(struct recorder *recorder, int fd, struct perfdata_writer **writer)
{
    struct perfdata_output output = {fd, recorder->request->piped, wait_for_pipe, recorder};
    unsigned hidden = 0;
    int r = perfdata_writer_new(&output, &recorder->source->description, writer)
                ?: source_write_opening(recorder->source, *writer, &hidden);
    if (r < 0)
        return r;
    if (hidden)
        atomic_fetch_or(&recorder->news, RECORDER_MAPPINGS_HIDDEN);
    recorder->opening_bytes = perfdata_writer_size(*writer);
    recorder->wants_file = false;
    return 0;
}

static int end_file(struct recorder *recorder)
{
    AUTO(perfdata_writer_freep) struct perfdata_writer *writer = TAKE(recorder->writer);
    if (!writer)
        return 0;
    recorder->result.bytes += perfdata_writer_size(writer);
    return perfdata_writer_finish(writer);
}

static int drain(struct recorder *recorder, bool snapshot)
{
    struct source *source = recorder->source;
    uint64_t trace_bytes = source->drain.tally.trace_bytes;
    int r = source->exits ? exits_drain(source->exits, &source->drain, recorder->writer) : 0;
    r = r ?: drain_rings(&source->drain, recorder->writer, snapshot);
    if (source->drain.tally.trace_bytes > trace_bytes)
        tell(recorder, RECORDER_TRACE_DRAINED);
    if (source->drain.pids && map_size(&source->pids) > 2 * recorder->pids_kept + PIDS_SLACK) {
        source_forget_exited(source);
        recorder->pids_kept = map_size(&source->pids);
    }
    return r;
}

/* Processes change while the new file describes them. What they do meanwhile goes into both files. */
static int switch_file(struct recorder *recorder, int next_fd)
{
    AUTO(closep) int fd = next_fd;
    AUTO(perfdata_writer_freep) struct perfdata_writer *writer = NULL;
    AUTO(buffer_release) struct buffer meanwhile = {0};
    source_forget_exited(recorder->source);
    int r = drain(recorder, false) ?: begin_file(recorder, fd, &writer);
    if (r < 0)
        return r;

    recorder->source->drain.echo = &meanwhile;
    r = drain(recorder, true);
    recorder->source->drain.echo = NULL;
    r = r ?: perfdata_writer_add_buffer(writer, &meanwhile) ?: end_file(recorder);
    if (r < 0)
        return r;
    close(recorder->fd);
    recorder->fd = take_fd(&fd);
    recorder->writer = TAKE(writer);
    tell(recorder, RECORDER_SWITCHED);
    return 0;
}

static bool is_time_to_switch(struct recorder *recorder)
{
    uint64_t interval_ns = recorder->request->switch_ns, now = clock_ns(CLOCK_MONOTONIC);
    if (!interval_ns || now < recorder->switch_at_ns)
        return false;
    recorder->switch_at_ns += ((now - recorder->switch_at_ns) / interval_ns + 1) * interval_ns;
    return true;
}

static int turn(struct recorder *recorder, bool snapshot)
{
    const struct record_request *request = recorder->request;
    int next_fd = atomic_exchange(&recorder->next_fd, -1);
    int r = next_fd >= 0 ? switch_file(recorder, next_fd) : 0;
    bool due = is_time_to_switch(recorder) || snapshot;
    r = r ?: drain(recorder, due);
    if (r < 0)
        return r;

    due |= request->switch_bytes &&
           perfdata_writer_size(recorder->writer) - recorder->opening_bytes >= request->switch_bytes;
    if (due && !recorder->wants_file) {
        recorder->wants_file = request->switches_files;
        tell(recorder, request->switches_files ? RECORDER_WANTS_FILE : RECORDER_SNAPSHOT_TAKEN);
    }
    return 0;
}

static int record(struct recorder *recorder)
{
    int r = begin_file(recorder, recorder->fd, &recorder->writer);
    if (r < 0)
        return r;
    tell(recorder, RECORDER_READY);
    recorder->switch_at_ns =
        recorder->request->switch_ns ? clock_ns(CLOCK_MONOTONIC) + recorder->request->switch_ns : UINT64_MAX;

    while (r == 0) {
        if (!recorder->woken)
            wait_until(recorder, -1,
                       MIN(clock_ns(CLOCK_MONOTONIC) + FLUSH_INTERVAL_NS, recorder->switch_at_ns));
        recorder->woken = false;
        unsigned orders = atomic_fetch_and(&recorder->orders, ~RECORDER_SNAPSHOT);
        if (orders & RECORDER_FINISH)
            return drain(recorder, true) ?: source_write_closing(recorder->source, recorder->writer);
        r = turn(recorder, orders & RECORDER_SNAPSHOT);
    }
    return r;
}

static void *run(void *context)
{
    struct recorder *recorder = context;
    pthread_setname_np(pthread_self(), "record");

    /* The flags belong to the client's fd too, so they are put back. */
    int flags = recorder->request->piped ? fcntl(recorder->fd, F_GETFL) : -1;
    if (flags >= 0) {
        fcntl(recorder->fd, F_SETFL, flags | O_NONBLOCK);
        fcntl(recorder->fd, F_SETPIPE_SZ, PIPE_BYTES);
    }
    int r = record(recorder), ended = end_file(recorder);
    if (flags >= 0)
        fcntl(recorder->fd, F_SETFL, flags);

    /* A network file system may report a full disk only now. */
    int closed = close(take_fd(&recorder->fd)) < 0 ? negative_errno() : 0;
    recorder->result.error = r ?: ended ?: closed;
    tell(recorder, RECORDER_ENDED);
    return NULL;
}

int recorder_start(struct source *source, const struct record_request *request, int output_fd,
                   struct recorder **recorder)
{
    struct recorder *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        close(output_fd);
        return -ENOMEM;
    }
    *fresh = (struct recorder){
        .orders_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .next_fd = -1,
        .source = source,
        .request = request,
        .fd = output_fd,
    };
    int r = fresh->orders_fd < 0 || fresh->news_fd < 0 ? negative_errno()
                                                       : thread_start(&fresh->thread, run, fresh);
    if (r < 0) {
        recorder_free(fresh);
        return r;
    }
    *recorder = fresh;
    return 0;
}

int recorder_news_fd(const struct recorder *recorder)
{
    return recorder->news_fd;
}

unsigned recorder_take_news(struct recorder *recorder)
{
    eventfd_read(recorder->news_fd, &(eventfd_t){0});
    return atomic_exchange(&recorder->news, 0);
}

void recorder_order(struct recorder *recorder, unsigned orders)
{
    atomic_fetch_or(&recorder->orders, orders);
    eventfd_write(recorder->orders_fd, 1);
}

void recorder_switch(struct recorder *recorder, int fd)
{
    atomic_store(&recorder->next_fd, fd);
    recorder_order(recorder, RECORDER_DRAIN);
}

struct recorder_result recorder_join(struct recorder *recorder)
{
    thread_join(&recorder->thread);
    return recorder->result;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    if (recorder->thread.stack) {
        recorder_order(recorder, RECORDER_FINISH | RECORDER_HURRY);
        recorder_join(recorder);
    }
    int fds[] = {recorder->orders_fd, recorder->news_fd, recorder->fd, atomic_load(&recorder->next_fd)};
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        closep(&fds[i]);
    free(recorder);
}
