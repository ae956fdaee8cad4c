/* A job's life cycle. Its functions only note what is wanted; advance() acts, and alone calls `finish`. */

#include "daemon/jobs/job.h"

#include <stdarg.h>

#include "daemon/engine/engine.h"
#include "daemon/jobs/claim.h"
#include "daemon/jobs/control.h"
#include "daemon/jobs/jobs.h"
#include "lib/base/clock.h"
#include "lib/jobs/names.h"
#include "lib/varlink/members.h"

/* The user's, and the one through which perfctl passes on signals. */
#define CONTROLS_MAX 2

enum phase {
    PHASE_OPENING,
    PHASE_STARTING,
    PHASE_READY,    /* job_ready() was called */
    PHASE_ENABLING, /* the client is told once the first command is done */
    PHASE_RUNNING,
    PHASE_FINISHING,
    PHASE_FINISHED,
};

struct job {
    struct daemon *daemon;
    const struct job_type *type;
    void *context;
    struct call *call;
    struct job_listing listing;
    struct claim claim;
    struct fdset *fds;
    struct event *step, *delay, *timeout;
    uint64_t delay_ns, timeout_ns;
    bool disabled;

    struct control *controls[CONTROLS_MAX];
    size_t n_controls;
    bool command_pending, command_done, delay_due;
    struct control *commander; /* whom to acknowledge */

    struct work opening;
    int open_error; /* with `open_reason`, the worker's until `opening` is done */
    struct reason open_reason;

    enum phase phase;
    enum job_ending ending;
    bool hurry_due, hurried;
    int error;
    struct reason reason;
};

static void schedule(struct job *job)
{
    event_active(job->step, 0, 0);
}

static void pause_controls(struct job *job, bool paused)
{
    for (size_t i = 0; i < job->n_controls; i++)
        control_set_paused(job->controls[i], paused);
}

static void end(struct job *job, enum job_ending ending)
{
    if (job->ending == JOB_RUNNING)
        job->ending = ending;
    pause_controls(job, true);
    schedule(job);
}

static void reply_with(struct job *job, const char *member, struct json_object *value)
{
    struct json_object *reply = json_object_new_object();
    json_object_object_add(reply, member, value);
    call_reply(job->call, REPLY_CONTINUES, reply);
}

void job_say(struct job *job, const char *format, ...)
{
    if (!job->call || !call_flush(job->call))
        return;
    char *message;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (size < 0)
        return;
    reply_with(job, "message", name_to_json(message));
    free(message);
}

void job_stop(struct job *job)
{
    end(job, JOB_STOPPED);
}

void job_fail(struct job *job, int error, const char *format, ...)
{
    if (job->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    errno = abs(error);
    vsnprintf(job->reason.text, sizeof job->reason.text, format, arguments);
    va_end(arguments);
    job->error = error ? -abs(error) : -EIO;
    job->ending = JOB_FAILED;
    end(job, JOB_FAILED);
}

void job_finish(struct job *job, struct json_object *result)
{
    static const char *const endings[] = {
        [JOB_RUNNING] = "stopped",   [JOB_TARGET_EXITED] = "exited", [JOB_STOPPED] = "stopped",
        [JOB_TIMED_OUT] = "timeout", [JOB_SHUTDOWN] = "shutdown",
    };
    struct call *call = TAKE(job->call);
    job->phase = PHASE_FINISHED;
    end(job, JOB_STOPPED);
    if (!call) {
        json_object_put(result);
    } else if (job->error) {
        if (result)
            call_reply(call, REPLY_CONTINUES, result);
        call_fail(call, job->error, "%s", job->reason.text);
    } else {
        result = result ?: json_object_new_object();
        json_object_object_add(result, "ended", json_object_new_string(endings[job->ending]));
        call_reply(call, REPLY_LAST, result);
    }
}

/* Takes what a control hook returned. */
static void after_command(struct job *job, struct control *commander, int r)
{
    if (r == JOB_PENDING) {
        job->command_pending = true;
        job->commander = commander;
        pause_controls(job, true);
    } else if (commander) {
        control_acknowledge(commander);
    }
}

static int set_enabled(struct job *job, const char *event, bool enabled, bool aloud)
{
    const char *state = enabled ? "enabled" : "disabled";
    int r = job->type->enable ? job->type->enable(job->context, event, enabled) : 0;
    if (r == -ENOENT && event)
        job_say(job, "failed: can't find '%s' event", event);
    else if (r < 0)
        job_fail(job, r, "the events cannot be %s: %m", state);
    else if (event)
        job_say(job, "Event %s %s", event, state);
    else if (aloud)
        job_say(job, "Events %s", state);
    return r;
}

static void list_events(struct job *job, const char *option)
{
    AUTO(buffer_release) struct buffer lines = {0};
    if (job->type->evlist)
        job->type->evlist(job->context, option ? option[1] : '\0', &lines);
    if (lines.size > 0 && !lines.failed)
        job_say(job, "%.*s", (int)lines.size - 1, lines.data);
}

static void obey(void *context, struct control *control, const struct control_command *command)
{
    struct job *job = context;
    int r = 0;
    switch (command->verb) {
    case CONTROL_ENABLE:
    case CONTROL_DISABLE:
        r = set_enabled(job, command->argument, command->verb == CONTROL_ENABLE, true);
        break;
    case CONTROL_SNAPSHOT:
        if (!job->type->snapshot)
            return; /* perf stat does not acknowledge it either */
        r = job->type->snapshot(job->context);
        break;
    case CONTROL_EVLIST:
        list_events(job, command->argument);
        break;
    case CONTROL_STOP:
        job_stop(job);
        break;
    case CONTROL_MALFORMED:
        job_say(job, "failed: wrong command");
        break;
    case CONTROL_PING:
        break;
    }
    after_command(job, control, r);
}

void job_command_done(struct job *job)
{
    job->command_done = true;
    schedule(job);
}

void job_ready(struct job *job)
{
    if (job->phase == PHASE_STARTING)
        job->phase = PHASE_READY;
    schedule(job);
}

static void start_timer(struct job *job, struct event *timer, uint64_t ns)
{
    struct timeval span = clock_timeval(ns);
    if (ns > 0 && event_add(timer, &span) < 0)
        job_fail(job, -ENOMEM, "%m");
}

static void announce(struct job *job)
{
    job->phase = PHASE_RUNNING;
    reply_with(job, "ready", json_object_new_uint64(job->listing.id));
    if (job_enabling(job) == JOB_ENABLE_LATER)
        job_say(job, "Events disabled");
    event_base_update_cache_time(job->daemon->base);
    start_timer(job, job->delay, job->delay_ns);
    /* As in perf, the timeout begins after the delay. */
    start_timer(job, job->timeout, job->timeout_ns ? job->timeout_ns + job->delay_ns : 0);
}

static void advance_running(struct job *job)
{
    if (job->phase == PHASE_READY) {
        job->phase = PHASE_ENABLING;
        if (job_enabling(job) == JOB_ENABLE_NOW)
            after_command(job, NULL, set_enabled(job, NULL, true, false));
    }
    if (job->command_pending || job->ending != JOB_RUNNING)
        return;
    if (job->phase == PHASE_ENABLING)
        announce(job);
    if (job->delay_due) {
        job->delay_due = false;
        after_command(job, NULL, set_enabled(job, NULL, true, true));
    }
    pause_controls(job, job->phase != PHASE_RUNNING || job->command_pending || job->ending != JOB_RUNNING);
}

static void job_free(struct job *job)
{
    job->n_controls = 0;
    fdset_free(job->fds);
    job->type->free(job->context);
    claim_release(&job->claim);
    struct event *events[] = {job->step, job->delay, job->timeout};
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        if (events[i])
            event_free(events[i]);
    if (job->listing.id)
        jobs_forget(job->daemon->jobs, &job->listing);
    free(job);
}

static void advance(int fd, short what, void *context)
{
    struct job *job = context;
    if (job->phase == PHASE_OPENING)
        return;
    if (job->command_done) {
        job->command_pending = job->command_done = false;
        after_command(job, TAKE(job->commander), 0);
    }
    if (job->ending == JOB_RUNNING)
        advance_running(job);
    if (job->ending != JOB_RUNNING && job->phase < PHASE_FINISHING) {
        job->phase = PHASE_FINISHING;
        if (job->type->finish)
            job->type->finish(job->context);
        else
            job_finish(job, NULL);
    }
    if (job->phase == PHASE_FINISHING && job->hurry_due && !job->hurried && job->type->hurry) {
        job->hurried = true;
        job->type->hurry(job->context);
    }
    if (job->phase == PHASE_FINISHED)
        job_free(job);
}

void job_shut_down(struct job *job, bool force)
{
    job->hurry_due = true;
    end(job, JOB_SHUTDOWN);
    if (force && job->phase == PHASE_FINISHING)
        job_finish(job, NULL);
    advance(-1, 0, job);
}

static void on_idle(void *context)
{
    end(context, JOB_TARGET_EXITED);
}

static void on_workload_exited(void *context, int fd)
{
    end(context, JOB_TARGET_EXITED);
}

static void on_timeout(int fd, short what, void *context)
{
    end(context, JOB_TIMED_OUT);
}

static void on_delay(int fd, short what, void *context)
{
    struct job *job = context;
    job->delay_due = true;
    schedule(job);
}

static void on_cancelled(void *context)
{
    struct job *job = context;
    job->call = NULL;
    job->hurry_due = true;
    end(job, JOB_CLIENT_GONE);
}

static void on_drained(void *context)
{
    struct job *job = context;
    if (job->phase != PHASE_OPENING && job->type->drained)
        job->type->drained(job->context);
}

static void open_on_worker(void *context)
{
    struct job *job = context;
    job->open_error = claim_resolve(&job->claim, &job->open_reason);
    if (job->open_error == 0 && job->type->open)
        job->open_error = job->type->open(job->context, &job->open_reason);
}

static void on_opened(void *context)
{
    struct job *job = context;
    struct reason *reason = &job->open_reason;
    int r = job->open_error;
    job->phase = PHASE_STARTING;
    if (r >= 0 && (r = claim_watch(&job->claim, job->daemon->base, job->fds, on_workload_exited, job)) < 0)
        reason_format(reason, r, "cannot watch the target: %m");
    /* A job that has ended meanwhile still starts, so that its fd set gets what was opened. */
    if (r >= 0 && job->type->start)
        r = job->type->start(job->context, reason);
    else if (r >= 0)
        job_ready(job);
    if (r < 0) {
        job_fail(job, r, "%s", reason->text[0] ? reason->text : strerror(-r));
        job_finish(job, NULL);
    }
    schedule(job);
}

static int parse_controls(struct job *job, struct json_object *controls, struct reason *reason)
{
    size_t n_controls = list_length(controls);
    if (n_controls > CONTROLS_MAX)
        return reason_set(reason, -E2BIG, "a job takes at most %d control pipes", CONTROLS_MAX);
    for (; job->n_controls < n_controls; job->n_controls++) {
        struct json_object *spec = json_object_array_get_idx(controls, job->n_controls);
        AUTO(closep) int command_fd = claim_take_fd(job->call, spec, "commandFd", reason);
        AUTO(closep) int ack_fd = claim_take_fd(job->call, spec, "ackFd", reason);
        if (command_fd < 0 || ack_fd == -EBADF)
            return -EBADF;
        int r = control_new(job->daemon->base, job->fds, take_fd(&command_fd), take_fd(&ack_fd), obey, job,
                            &job->controls[job->n_controls], reason);
        if (r < 0)
            return r;
    }
    return 0;
}

static int set_up(struct job *job, struct json_object *spec, struct reason *reason)
{
    struct daemon *daemon = job->daemon;
    if (!call_wants_more(job->call))
        return reason_set(reason, -EINVAL, "a job streams its replies: call it with \"more\"");
    int64_t delay_ns = member_int64(spec, "delayNs");
    int64_t timeout_ns = member_int64(spec, "timeoutNs");
    if (delay_ns < 0 || timeout_ns < 0)
        return reason_set(reason, -EINVAL, "a delay or a timeout cannot be negative");
    job->delay_ns = (uint64_t)delay_ns;
    job->timeout_ns = (uint64_t)timeout_ns;
    job->disabled = member_flag(spec, "disabled");

    job->step = event_new(daemon->base, -1, 0, advance, job);
    job->delay = evtimer_new(daemon->base, on_delay, job);
    job->timeout = evtimer_new(daemon->base, on_timeout, job);
    if (!job->step || !job->delay || !job->timeout ||
        fdset_new(daemon->base, daemon->workers, on_idle, job, &job->fds) < 0)
        return reason_set(reason, -ENOMEM, "%m");

    int r = jobs_admit(daemon->jobs, &job->listing, reason);
    if (r == 0)
        r = claim_parse(&job->claim, job->call, spec, daemon->engine, reason);
    return r < 0 ? r : parse_controls(job, json_object_object_get(spec, "controls"), reason);
}

int job_new(struct daemon *daemon, struct call *call, struct json_object *parameters,
            const struct job_type *type, void *context, struct job **job)
{
    struct job *made = malloc(sizeof *made);
    if (!made) {
        call_fail(call, -ENOMEM, "out of memory");
        type->free(context);
        return -ENOMEM;
    }
    *made = (struct job){
        .daemon = daemon,
        .type = type,
        .context = context,
        .call = call,
        .listing = {.type = type->name, .client = *call_peer(call), .job = made},
        .opening = {.run = open_on_worker, .done = on_opened, .context = made},
    };
    int r = set_up(made, json_object_object_get(parameters, "job"), &made->reason);
    if (r < 0) {
        call_fail(TAKE(made->call), r, "%s", made->reason.text);
        job_free(made);
        return r;
    }
    call_set_hooks(call, &(struct call_hooks){on_cancelled, on_drained, made});
    *job = made;
    workers_submit(daemon->workers, &made->opening);
    return 0;
}

const struct job_target *job_target(const struct job *job)
{
    return &job->claim.target;
}

struct fdset *job_fds(struct job *job)
{
    return job->fds;
}

enum job_ending job_ending(const struct job *job)
{
    return job->ending;
}

struct call *job_call(struct job *job)
{
    return job->call;
}

enum job_enabling job_enabling(const struct job *job)
{
    if (job->disabled || job->delay_ns > 0)
        return JOB_ENABLE_LATER;
    return job->claim.target.only_workload ? JOB_ENABLE_ON_EXEC : JOB_ENABLE_NOW;
}
