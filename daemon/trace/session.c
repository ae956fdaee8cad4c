#include "daemon/trace/session.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/engine/engine.h"
#include "lib/base/basics.h"
#include "lib/varlink/members.h"

enum task {
    TASK_NONE,
    TASK_SWITCH,
    TASK_REFRESH,
    TASK_STOP,
    TASK_CLOSE,
};

struct session {
    struct daemon *daemon;
    struct job *job;
    struct job_type type;
    const struct tracer *tracer;
    struct session_setup *setup;
    int output_fd;
    struct stream *stream;
    struct fdset_entry *refresh;

    struct work work;
    enum task task; /* what a worker is doing; the next three are its own meanwhile */
    bool enabling;
    int error;
    struct reason reason;

    bool switch_due, enabled, refresh_due, finishing, stopped, streamed, closed;
};

static void run_task(void *context)
{
    struct session *session = context;
    const struct tracer *tracer = session->tracer;
    session->error = 0;
    if (session->task == TASK_CLOSE)
        tracer->close(session->setup);
    else if (session->task == TASK_REFRESH)
        session->error = tracer->refresh(session->setup, &session->reason);
    else
        session->error = tracer->enable(session->setup, session->enabling, &session->reason);
}

static enum task next_task(struct session *session)
{
    if (session->finishing)
        return !session->stopped ? TASK_STOP : session->streamed ? TASK_CLOSE : TASK_NONE;
    return session->switch_due ? TASK_SWITCH : session->refresh_due ? TASK_REFRESH : TASK_NONE;
}

static void advance(struct session *session)
{
    if (session->task != TASK_NONE || (session->task = next_task(session)) == TASK_NONE)
        return;
    session->enabling = session->task == TASK_SWITCH && session->enabled;
    workers_submit(session->daemon->workers, &session->work);
}

static void report(struct session *session)
{
    session->closed = true;
    struct json_object *reply = json_object_new_object();
    if (reply)
        session->tracer->report(session->setup, reply);
    job_finish(session->job, reply);
}

static void task_done(void *context)
{
    struct session *session = context;
    if (session->error)
        job_fail(session->job, session->error, "%s", session->reason.text);
    if (session->task == TASK_CLOSE) {
        report(session);
        return;
    }
    if (session->task == TASK_SWITCH) {
        session->switch_due = false;
        job_command_done(session->job);
    } else if (session->task == TASK_REFRESH) {
        session->refresh_due = false;
        session->tracer->refreshed(session->setup);
        if (session->refresh)
            fdset_set_paused(session->refresh, false);
    } else {
        session->stopped = true;
        stream_drain(session->stream);
    }
    session->task = TASK_NONE;
    advance(session);
}

static void on_refresh_due(void *context, int fd)
{
    struct session *session = context;
    fdset_set_paused(session->refresh, true);
    session->refresh_due = true;
    advance(session);
}

static void on_refresh_gone(void *context, int fd)
{
    ((struct session *)context)->refresh = NULL;
}

static int fill(void *context, struct buffer *out)
{
    struct session *session = context;
    return session->tracer->fill(session->setup, out);
}

static void on_stream_ended(void *context, int error)
{
    struct session *session = context;
    session->streamed = true;
    if (error && error != -EPIPE)
        job_fail(session->job, error, "cannot read the trace: %m");
    job_stop(session->job);
    advance(session);
}

static int session_open(void *context, struct reason *reason)
{
    struct session *session = context;
    struct session_setup *setup = session->setup;
    setup->target = job_target(session->job);
    setup->from_exec = job_enabling(session->job) == JOB_ENABLE_ON_EXEC;
    int error = session->tracer->open(setup, reason);
    if (!error && setup->from_exec)
        error = session->tracer->enable(setup, true, reason);
    if (error) {
        session->tracer->close(setup);
        session->closed = true;
    }
    return error;
}

static int session_start(void *context, struct reason *reason)
{
    struct session *session = context;
    struct fdset *set = job_fds(session->job);
    int error = stream_new(session->daemon->base, set, session->setup->source_fd, session->output_fd,
                           &(struct stream_hooks){fill, on_stream_ended, session}, &session->stream);
    closep(&session->output_fd);
    if (!error && session->setup->refresh_fd >= 0) {
        int copy = fcntl(session->setup->refresh_fd, F_DUPFD_CLOEXEC, 0);
        struct fdset_hooks hooks = {on_refresh_due, on_refresh_gone, session};
        error = copy < 0 ? negative_errno() : fdset_add(set, copy, FDSET_POLLED, &hooks, &session->refresh);
    }
    if (error)
        return reason_set(reason, error, "cannot begin the stream: %m");
    if (session->setup->warning)
        job_say(session->job, "%s", session->setup->warning);
    job_ready(session->job);
    return 0;
}

static int session_enable(void *context, const char *event, bool enabled)
{
    struct session *session = context;
    if (event)
        return -ENOENT;
    session->enabled = enabled;
    session->switch_due = true;
    advance(session);
    return JOB_PENDING;
}

static void session_finish(void *context)
{
    struct session *session = context;
    session->finishing = true;
    fdset_remove(session->refresh);
    advance(session);
}

static void session_hurry(void *context)
{
    stream_hurry(((struct session *)context)->stream);
}

static void session_free(void *context)
{
    struct session *session = context;
    stream_free(session->stream);
    closep(&session->output_fd);
    if (!session->closed)
        session->tracer->close(session->setup);
    session->tracer->free(session->setup);
    free(session);
}

/* A file or a terminal could block the loop, and its flags are shared with other programs. */
static bool is_writing_end(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) &&
           (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY;
}

void session_run(struct daemon *daemon, struct call *call, struct json_object *parameters,
                 const struct tracer *tracer, struct session_setup *setup)
{
    *setup = (struct session_setup){
        .hierarchy_id = engine_hierarchy_id(daemon->engine),
        .client = call_peer(call)->pid,
        .json = member_flag(parameters, "json"),
        .buffer_bytes = member_uint64(parameters, "bufferBytes"),
        .source_fd = -1,
        .refresh_fd = -1,
    };
    AUTO(closep)
    int output = call_take_fd(call, (unsigned)MIN(member_uint64(parameters, "outputFd"), INT_MAX));
    bool usable = is_writing_end(output);
    struct session *session = usable ? malloc(sizeof *session) : NULL;
    if (!session) {
        call_fail(call, usable ? -ENOMEM : -EBADF,
                  usable ? "%m" : "outputFd must be the writing end of a pipe");
        tracer->free(setup);
        return;
    }
    *session = (struct session){
        .daemon = daemon,
        .type = {tracer->name, session_open, session_start, session_enable, .finish = session_finish,
                 .hurry = session_hurry, .free = session_free},
        .tracer = tracer,
        .setup = setup,
        .output_fd = take_fd(&output),
        .work = {run_task, task_done, session},
    };
    job_new(daemon, call, parameters, &session->type, session, &session->job);
}

const char **session_strings(struct json_object *parameters, const char *member)
{
    struct json_object *array = json_object_object_get(parameters, member);
    size_t count = list_length(array), size = (count + 1) * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        size += (size_t)json_object_get_string_len(json_object_array_get_idx(array, i)) + 1;
    const char **list = malloc(size);
    if (!list)
        return NULL;
    char *text = (char *)(list + count + 1);
    for (size_t i = 0; i < count; i++) {
        list[i] = text;
        text = stpcpy(text, json_object_get_string(json_object_array_get_idx(array, i))) + 1;
    }
    list[count] = NULL;
    return list;
}

void session_put(struct json_object *object, const char *member, uint64_t value)
{
    if (object)
        json_object_object_add(object, member, json_object_new_uint64(value));
}
