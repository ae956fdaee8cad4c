#include "cli/trace/relay.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/epoll.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/trace/lines.h"
#include "lib/varlink/members.h"
#include "lib/varlink/message.h"

#define READ_SIZE (256U << 10)
#define PIPE_SIZE (1U << 20)
/* After a signal, this is how long a reader may take nothing. */
#define PATIENCE_MS 1000

struct relay {
    int input;   /* closing it is how the daemon learns that nobody reads on */
    int watched; /* an epoll fd, which also wakes if the reader of a silent output leaves */
    struct lines lines;
    bool holds_old_file, blocked, signalled;
    uint64_t progress_ns;
    int error;
    struct json_object *result;
};

static void relay_release(struct relay *relay)
{
    closep(&relay->input);
    closep(&relay->watched);
    lines_release(&relay->lines);
    json_object_put(relay->result);
}

static void watch(struct relay *relay, int operation, int fd, uint32_t events)
{
    /* It fails for a file, which never blocks. */
    epoll_ctl(relay->watched, operation, fd, &(struct epoll_event){events, {.fd = fd}});
}

static void set_blocked(struct relay *relay, bool blocked)
{
    if (blocked == relay->blocked)
        return;
    relay->blocked = blocked;
    watch(relay, blocked ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, relay->input, EPOLLIN);
    watch(relay, EPOLL_CTL_MOD, relay->lines.output, blocked ? EPOLLOUT : 0);
}

/* An earlier trace is kept until this one is sure to run. */
static int drop_old_file(struct relay *relay)
{
    bool due = relay->holds_old_file && relay->lines.to_file;
    relay->holds_old_file = false;
    return due && ftruncate(relay->lines.output, 0) < 0 ? negative_errno() : 0;
}

/* Waits until something can be done, and does it. Returns 0 once the stream has ended, else 1. */
static int pass_on(struct relay *relay, int timeout_ms)
{
    struct epoll_event event;
    if (epoll_wait(relay->watched, &event, 1, timeout_ms) <= 0)
        return 1;
    ssize_t size = 1;
    int error = event.data.fd != relay->input && event.events & (EPOLLERR | EPOLLHUP) ? -EPIPE : 0;
    if (!error && !relay->blocked && (size = lines_read(&relay->lines, relay->input)) < 0)
        error = size == -EAGAIN ? 0 : (int)size;
    if (!error && relay->lines.whole)
        error = drop_old_file(relay) ?: lines_write(&relay->lines);
    relay->progress_ns = clock_ns(CLOCK_MONOTONIC);
    set_blocked(relay, error == -EAGAIN);
    if (size != 0 && (!error || error == -EAGAIN))
        return 1;
    relay->error = error;
    closep(&relay->input);
    return 0;
}

static int on_readable(void *context)
{
    return pass_on(context, 0);
}

static void on_signal(void *context)
{
    ((struct relay *)context)->signalled = true;
}

static int check_patience(void *context)
{
    struct relay *relay = context;
    if (!relay->signalled || !relay->blocked ||
        clock_ns(CLOCK_MONOTONIC) - relay->progress_ns < PATIENCE_MS * NS_PER_MS)
        return 0;
    return relay->error = -ETIME;
}

static int on_reply(void *context, struct json_object *reply)
{
    struct relay *relay = context;
    int error = json_object_object_get(reply, "ready") ? drop_old_file(relay) : 0;
    if (error)
        return relay->error = error;
    if (json_object_object_get(reply, "lost") && !relay->result)
        relay->result = json_object_get(reply);
    return 0;
}

static void finish_output(struct relay *relay, const struct relay_request *request,
                          const struct job_outcome *outcome)
{
    /* Only after its last reply is the daemon sure to have closed the pipe. */
    while (relay->input >= 0 && relay->result && !check_patience(relay))
        pass_on(relay, PATIENCE_MS);
    if (relay->error || !relay->result)
        return;
    /* What is left of a stream that was cut off is not a line. */
    if (outcome->completed && !outcome->shut_down)
        lines_end(&relay->lines);
    relay->lines.held.size = relay->lines.whole;
    if (request->report)
        request->report(relay->result, request->json, &relay->lines.held);
    if (relay->lines.held.failed) {
        relay->error = -ENOMEM;
        return;
    }
    lines_end(&relay->lines);
    struct pollfd output = {relay->lines.output, POLLOUT};
    while ((relay->error = lines_write(&relay->lines)) == -EAGAIN)
        if (poll(&output, 1, relay->signalled ? PATIENCE_MS : -1) == 0) {
            relay->error = -ETIME;
            return;
        }
}

static void warn_of_loss(struct json_object *result)
{
    uint64_t lost = member_uint64(result, "lost"), tasks = member_uint64(result, "missedTasks");
    if (lost)
        complain("the kernel dropped %" PRIu64 " records: trace less, or raise the buffer size with -m",
                 lost);
    if (tasks)
        complain("%" PRIu64 " children were not followed, because there were too many at once", tasks);
    if (member_uint64(result, "lateTasks"))
        complain("threads that joined the cgroup may lack their first moments there: %" PRIu64 " joined",
                 member_uint64(result, "lateTasks"));
}

static int relay_to(struct relay_request *request, int output, bool own_file)
{
    AUTO(relay_release)
    struct relay relay = {.input = -1, .watched = epoll_create1(EPOLL_CLOEXEC), .holds_old_file = own_file};
    int ends[2];
    if (relay.watched < 0 || lines_init(&relay.lines, output, READ_SIZE) < 0 ||
        pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return complain("cannot prepare the output: %m");
    relay.input = ends[0];
    AUTO(closep) int writing_end = ends[1];
    fcntl(relay.input, F_SETPIPE_SZ, PIPE_SIZE);
    watch(&relay, EPOLL_CTL_ADD, relay.input, EPOLLIN);
    watch(&relay, EPOLL_CTL_ADD, output, 0);

    relay_set_number(request, "outputFd", 0);
    if (request->json)
        relay_set_flag(request, "json");
    struct job_request job = {.method = request->method,
                              .parameters = request->parameters,
                              .fds = &writing_end,
                              .n_fds = 1,
                              .reply = on_reply,
                              .readable = on_readable,
                              .watch_fd = relay.watched,
                              .tick = check_patience,
                              .tick_ms = PATIENCE_MS,
                              .signalled = on_signal,
                              .context = &relay};
    struct job_outcome outcome;
    int status = job_run(&request->job, &job, &outcome);
    closep(&writing_end);
    finish_output(&relay, request, &outcome);

    /* A reader that has seen enough is no failure, and neither is the end of the workload that follows. */
    if (relay.error == -EPIPE)
        return outcome.completed && status == 128 + SIGTERM ? EXIT_SUCCESS : status;
    if (relay.error == -ETIME)
        return complain("the rest of the trace is dropped, because nobody reads the output");
    if (relay.error)
        return complain("cannot write the trace: %s", strerror(-relay.error));
    /* JSON on stderr says so itself, and must stay JSON. */
    if (!request->json || output != STDERR_FILENO)
        warn_of_loss(relay.result);
    return status;
}

int relay_run(struct relay_request *request)
{
    if (!request->output || strcmp(request->output, "-") == 0)
        return relay_to(request, request->output ? STDOUT_FILENO : request->default_fd, false);
    /* A trace shows what only its reader may see. */
    AUTO(closep) int file = open(request->output, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600);
    return file < 0 ? complain("cannot open %s: %m", request->output) : relay_to(request, file, true);
}

void relay_request_release(struct relay_request *request)
{
    job_options_release(&request->job);
    json_object_put(TAKE(request->parameters));
}

void relay_set_flag(struct relay_request *request, const char *member)
{
    json_object_object_add(request->parameters, member, json_object_new_boolean(true));
}

void relay_set_number(struct relay_request *request, const char *member, uint64_t value)
{
    json_object_object_add(request->parameters, member,
                           json_object_new_int64((int64_t)MIN(value, INT64_MAX)));
}

void relay_add_words(struct relay_request *request, const char *member, const char *words,
                     struct argp_state *state)
{
    static const char separators[] = ", \t\r\n";
    struct json_object *array = json_object_object_get(request->parameters, member);
    if (!array)
        json_object_object_add(request->parameters, member, array = json_object_new_array());
    if (!words[strspn(words, separators)])
        argp_error(state, "a list of names is empty");
    for (size_t size; *(words += strspn(words, separators)); words += size) {
        size = strcspn(words, separators);
        AUTO(buffer_release) struct buffer word = {0};
        text_from_bytes(&word, words, size);
        json_object_array_add(array, json_object_new_string_len(word.data, (int)word.size));
    }
}

uint64_t relay_parse_time(const char *text, uint64_t unit_ns, struct argp_state *state)
{
    char *end;
    double number = strtod(text, &end);
    if (end > text && !end[strspn(end, " \t\r\n")] && number >= 0 && number < 1e12)
        return (uint64_t)(number * (double)unit_ns);
    uint64_t ns = 0;
    struct reason reason;
    if (units_parse_duration(text, &ns, &reason) < 0)
        argp_error(state, "%s", reason.text);
    return ns;
}

uint64_t relay_parse_size(const char *text, struct argp_state *state)
{
    uint64_t bytes = 0;
    struct reason reason;
    if (units_parse_size(text, &bytes, &reason) < 0)
        argp_error(state, "%s", reason.text);
    if (bytes < 1024)
        argp_error(state, "a buffer of %s is too small: give at least 1K", text);
    return bytes;
}
