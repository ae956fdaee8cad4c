#include "cli/jobs/run.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>

#include "cli/client.h"
#include "cli/jobs/spec.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/varlink/members.h"

struct run {
    const struct job_request *request;
    struct client *client; /* NULL once the job is over */
    struct workload workload;
    int signal_fd;
    int signal_pipe; /* a control pipe of our own */
    int signal;
    bool ready, watching, forwarded, stopping, reported, failed, shut_down;
    uint64_t next_tick_ns;
};

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void do_nothing(int number)
{
}

static sigset_t signals_to_take(const struct job_request *request)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGQUIT);
    if (!is_ignored(SIGHUP)) /* nohup */
        sigaddset(&signals, SIGHUP);
    if (request->snapshot_on_sigusr2)
        sigaddset(&signals, SIGUSR2);
    return signals;
}

static void end_job(struct run *run, bool failed)
{
    run->failed |= failed;
    if (run->client)
        client_free(TAKE(run->client));
    workload_terminate(&run->workload);
}

static void send_command(struct run *run, const char *command)
{
    /* It fails only if the job is over, which its last reply will say. */
    file_write_all(run->signal_pipe, command, strlen(command));
}

static void take_signal(struct run *run)
{
    struct signalfd_siginfo info;
    if (read(run->signal_fd, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    if (number == SIGUSR2) {
        send_command(run, "snapshot\n");
        return;
    }
    run->signal = number;
    if (run->request->signalled)
        run->request->signalled(run->request->context);
    struct workload *workload = &run->workload;
    /* The terminal sends these to the whole foreground group. */
    bool typed = info.ssi_code == SI_KERNEL && number != SIGHUP;
    if (workload->pid && workload->released && !is_ignored(number) &&
        (typed || !run->forwarded || !run->client)) {
        if (!typed || getpgid(workload->pid) != getpgrp())
            kill(workload->pid, number);
        run->forwarded |= !typed;
    } else if (run->client && run->ready && !run->stopping) {
        run->stopping = true;
        send_command(run, "stop\n");
    } else if (run->client && (typed || !run->ready)) {
        /* timeout(1) and service managers send their signal twice, so only a person gives up the report. */
        complain("interrupted");
        end_job(run, true);
    }
}

static void print_message(const char *message)
{
    AUTO(buffer_release) struct buffer lines = {0};
    do {
        size_t size = strcspn(message, "\n");
        text_add_printable(&lines, message, size);
        buffer_add_char(&lines, '\n');
        message += size;
    } while (*message++);
    fputs(buffer_string(&lines) ?: "", stderr);
}

static int handle_reply(struct run *run, const char *text, size_t size)
{
    const struct job_request *request = run->request;
    int r = request->raw_reply ? request->raw_reply(request->context, text, size) : 0;
    if (r != 0)
        return r;
    AUTO(json_object_putp) struct json_object *reply = json_tokener_parse(text);
    if (!reply)
        return -complain("cannot understand perfd's reply");
    const char *message = member_string(reply, "message");
    const char *ended = member_string(reply, "ended");
    if (message)
        print_message(message);
    r = request->reply ? request->reply(request->context, reply) : 0;
    if (r >= 0 && json_object_object_get(reply, "ready")) {
        run->ready = true;
        workload_release(&run->workload);
    }
    if (ended && strcmp(ended, "shutdown") == 0)
        run->failed = run->shut_down = complain("the job ended early, because perfd is stopping");
    return r;
}

static void take_replies(struct run *run)
{
    /* In batches, so that a flood of replies does not hide a signal. */
    for (unsigned n = 0; n < 16 && run->client && client_ready(run->client); n++) {
        struct reason reason;
        const char *text;
        size_t size;
        int more = client_receive_raw(run->client, &text, &size, &reason);
        if (more < 0)
            complain("%s", reason.text);
        bool failed = more < 0 || handle_reply(run, text, size) < 0;
        run->reported = !failed && !more;
        if (failed || !more)
            end_job(run, failed);
    }
}

/* Returns the time until the next tick, for poll(). */
static int tick(struct run *run)
{
    const struct job_request *request = run->request;
    if (!request->tick || !run->client)
        return -1;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now >= run->next_tick_ns) {
        if (run->next_tick_ns && request->tick(request->context) < 0)
            end_job(run, true);
        run->next_tick_ns = now + request->tick_ms * NS_PER_MS;
    }
    return (int)((run->next_tick_ns - now + NS_PER_MS - 1) / NS_PER_MS);
}

static void turn(struct run *run)
{
    const struct job_request *request = run->request;
    int timeout_ms = tick(run);
    bool buffered = run->client && client_ready(run->client);
    struct pollfd fds[] = {
        {run->signal_fd, POLLIN},
        {run->client && run->watching ? request->watch_fd : -1, POLLIN},
        {run->client ? client_fd(run->client) : -1, POLLIN},
        /* It stays a zombie until the job is over, so that its pid is its own for as long. */
        {!run->client && run->workload.pid ? run->workload.pidfd : -1, POLLIN},
    };
    if (!run->client && !run->workload.pid)
        return;
    if (poll(fds, ARRAY_SIZE(fds), buffered ? 0 : timeout_ms) < 0)
        return;
    if (fds[1].revents) {
        int r = request->readable(request->context);
        run->watching = r > 0;
        if (r < 0)
            end_job(run, true);
    }
    if (fds[2].revents || buffered)
        take_replies(run);
    if (fds[0].revents)
        take_signal(run);
    if (fds[3].revents && workload_reap(&run->workload) < 0)
        run->failed = true;
}

static int begin(struct run *run, const struct job_options *options, const sigset_t *signals)
{
    const struct job_request *request = run->request;
    if (options->command &&
        workload_fork(&run->workload, options->command, signals, request->stdout_is_taken) < 0)
        return -ECHILD;
    int ends[2];
    run->signal_fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (run->signal_fd < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -complain("cannot prepare for signals: %m");
    AUTO(closep) int reading_end = ends[0];
    run->signal_pipe = ends[1];

    AUTO(job_spec_release) struct job_spec spec = {0};
    if (job_spec_build(&spec, options, request->fds, request->n_fds, &run->workload, reading_end) < 0)
        return -EINVAL;
    struct reason reason;
    if (client_connect(&run->client, &reason) < 0)
        return -complain("%s", reason.text);
    struct json_object *parameters = json_object_get(request->parameters) ?: json_object_new_object();
    json_object_object_add(parameters, "job", TAKE(spec.job));
    struct client_request call = {request->method, parameters, true, spec.fds, spec.n_fds};
    return client_send(run->client, &call, &reason) < 0 ? -complain("%s", reason.text) : 0;
}

int job_run(const struct job_options *options, const struct job_request *request, struct job_outcome *outcome)
{
    /* Unlike SIG_IGN, a handler does not pass to the workload. */
    if (!is_ignored(SIGPIPE))
        signal(SIGPIPE, do_nothing);
    sigset_t signals = signals_to_take(request), previous;
    sigprocmask(SIG_BLOCK, &signals, &previous);

    struct run run = {.request = request, .signal_fd = -1, .signal_pipe = -1, .watching = request->readable};
    if (begin(&run, options, &signals) < 0)
        end_job(&run, true);
    while (run.client || run.workload.pid)
        turn(&run);

    /* The signal that ended the workload may still be on its way here, and must not cut the report short. */
    for (int number; (number = sigtimedwait(&signals, NULL, &(struct timespec){0})) > 0;)
        run.signal = number == SIGUSR2 ? run.signal : number;
    sigprocmask(SIG_SETMASK, &previous, NULL);
    closep(&run.signal_fd);
    closep(&run.signal_pipe);
    if (outcome)
        *outcome = (struct job_outcome){run.reported && !run.workload.exec_error, run.shut_down, run.signal,
                                        run.workload.usage};
    return run.workload.status ?: run.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
