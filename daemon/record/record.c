/* io.perfd.Record: the job behind perfctl record. */

#include <fcntl.h>
#include <pthread.h>

#include "daemon/jobs/claim.h"
#include "daemon/record/recorder.h"
#include "lib/varlink/members.h"

struct recordings {
    struct daemon *daemon;
    LIST_HEAD(, recording) all;
    int64_t last_id;
    pthread_mutex_t kernel_lock;
    struct kernel_text kernel;
};

struct recording {
    struct recordings *owner;
    LIST_ENTRY(recording) link;
    int64_t id;
    struct job *job;
    struct record_request request;
    struct source source;
    int output_fd;

    struct recorder *recorder;
    struct recorder_result result;
    struct work work; /* joins the recorder; later frees everything */
    bool joining, wants_file, snapshot_pending, trace_enabled, warned;
    struct call *switching;
};

static const char description[] =
    "# Samples events into perf.data.\n"
    "interface io.perfd.Record\n" JOB_TYPES "type Summary (samples: int, lost: int, throttles: int,\n"
    "  bytes: int, traceBytes: int, lostTraceBytes: int, traceGaps: int)\n"
    "# Needs \"more\". The output is an empty file, or with piped anything that can be written to.\n"
    "method Run(job: Job, outputFd: int, piped: ?bool, events: ?string, frequencyHz: ?int, period: ?int,\n"
    "  callGraph: ?(fp, dwarf), stackBytes: ?int, bufferBytes: ?int, traceBufferBytes: ?int,\n"
    "  perThread: ?bool, noInherit: ?bool, threadCounts: ?bool, overwrite: ?bool, sampleCpu: ?bool,\n"
    "  sampleAddress: ?bool, switchFiles: ?bool, switchBytes: ?int, switchNs: ?int,\n"
    "  commandLine: ?[]string)\n"
    "  -> (" JOB_REPLY_FIELDS ", wantsFile: ?int, summary: ?Summary)\n"
    "# Answers wantsFile with an empty file, and returns once the previous one is complete.\n"
    "method SwitchFile(recording: int, outputFd: int) -> ()\n";

static int on_open(void *context, struct reason *reason)
{
    struct recording *recording = context;
    struct source *source = &recording->source;
    int r = source_open(source, recording->job, &recording->request, reason);
    if (r < 0 || !source->samples_kernel)
        return r;

    struct recordings *owner = recording->owner;
    pthread_mutex_lock(&owner->kernel_lock);
    if (!owner->kernel.symbol)
        owner->kernel = existing_kernel_text();
    source->kernel = owner->kernel;
    pthread_mutex_unlock(&owner->kernel_lock);
    if (!source->kernel.end)
        buffer_add_text(&source->notes, "the kernel hides its addresses, so its samples get no symbols: see "
                                        "the sysctl kernel.kptr_restrict\n");
    return 0;
}

static void answer_switch(struct recording *recording, bool switched)
{
    struct call *call = TAKE(recording->switching);
    if (call && switched)
        call_reply(call, REPLY_LAST, NULL);
    else if (call)
        call_fail(call, -ESRCH, "the recording has ended");
}

static struct json_object *summarize(const struct recording *recording)
{
    const struct drain_tally *tally = &recording->source.drain.tally;
    const struct {
        const char *name;
        uint64_t value;
    } members[] = {
        {"samples", tally->samples},        {"lost", tally->lost},
        {"throttles", tally->throttles},    {"bytes", recording->result.bytes},
        {"traceBytes", tally->trace_bytes}, {"lostTraceBytes", tally->lost_trace_bytes},
        {"traceGaps", tally->trace_gaps},
    };
    struct json_object *summary = json_object_new_object(), *reply = json_object_new_object();
    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        json_object_object_add(summary, members[i].name, json_object_new_uint64(members[i].value));
    json_object_object_add(reply, "summary", summary);
    return reply;
}

static void join_on_worker(void *context)
{
    struct recording *recording = context;
    recording->result = recorder_join(recording->recorder);
}

static void on_joined(void *context)
{
    struct recording *recording = context;
    answer_switch(recording, recorder_take_news(recording->recorder) & RECORDER_SWITCHED);
    if (recording->source.identifier.error)
        job_say(recording->job,
                "some files have no build id in the recording, as perfd could not read them: %s",
                strerror(-recording->source.identifier.error));
    if (recording->result.error)
        job_fail(recording->job, recording->result.error, "cannot write the recording: %m");
    job_finish(recording->job, recording->result.bytes ? summarize(recording) : NULL);
}

static void join(struct recording *recording)
{
    if (recording->joining)
        return;
    recording->joining = true;
    recording->work = (struct work){.run = join_on_worker, .done = on_joined, .context = recording};
    workers_submit(recording->owner->daemon->workers, &recording->work);
}

static void ask_for_file(struct recording *recording)
{
    struct call *call = job_call(recording->job);
    if (!call || job_ending(recording->job) != JOB_RUNNING)
        return;
    recording->wants_file = true;
    struct json_object *reply = json_object_new_object();
    json_object_object_add(reply, "wantsFile", json_object_new_int64(recording->id));
    call_reply(call, REPLY_CONTINUES, reply);
}

static void on_news(void *context, int fd)
{
    struct recording *recording = context;
    struct source *source = &recording->source;
    unsigned news = recorder_take_news(recording->recorder);

    if (news & RECORDER_MAPPINGS_HIDDEN && !recording->warned) {
        recording->warned = true;
        job_say(recording->job,
                "perfd may not read the mappings of some running processes, so their samples get no symbols");
    }
    if (news & RECORDER_READY)
        job_ready(recording->job);
    if (news & RECORDER_SWITCHED)
        answer_switch(recording, true);
    if (news & (RECORDER_SNAPSHOT_TAKEN | RECORDER_SWITCHED) && recording->snapshot_pending) {
        recording->snapshot_pending = false;
        job_command_done(recording->job);
    }
    if (news & RECORDER_WANTS_FILE)
        ask_for_file(recording);
    /* The kernel disables a trace event whose buffer is full. */
    if (news & RECORDER_TRACE_DRAINED && recording->trace_enabled)
        job_events_enable(&source->events, source->trace->name, true);
    if (news & RECORDER_ENDED)
        join(recording);
}

static void on_ring_filled(void *context, struct job_event_fd *fd)
{
    recorder_order(((struct recording *)context)->recorder, RECORDER_DRAIN);
}

static int on_start(void *context, struct reason *reason)
{
    struct recording *recording = context;
    struct source *source = &recording->source;
    if (source->notes.size > 0)
        job_say(recording->job, "%.*s", (int)source->notes.size - 1, source->notes.data);
    recording->trace_enabled = job_enabling(recording->job) == JOB_ENABLE_ON_EXEC;
    source->events.readable = on_ring_filled;
    source->events.context = recording;

    int r = job_events_adopt(&source->events, recording->job);
    if (r == 0)
        r = recorder_start(source, &recording->request, take_fd(&recording->output_fd), &recording->recorder);
    if (r < 0)
        return reason_set(reason, r, "cannot start recording: %m");

    /* The thread uses the events' fds, so from here on the job must not end before it does. */
    int fd = fcntl(recorder_news_fd(recording->recorder), F_DUPFD_CLOEXEC, 0);
    r = fd < 0 ? negative_errno()
               : fdset_add(job_fds(recording->job), fd, FDSET_POLLED,
                           &(struct fdset_hooks){.readable = on_news, .context = recording}, NULL);
    if (r < 0) {
        job_fail(recording->job, r, "cannot start recording: %m");
        recorder_order(recording->recorder, RECORDER_FINISH | RECORDER_HURRY);
        join(recording);
    }
    return 0;
}

static int on_enable(void *context, const char *event, bool enabled)
{
    struct recording *recording = context;
    const struct job_event *trace = recording->source.trace;
    if (trace && (!event || strcmp(event, trace->name) == 0))
        recording->trace_enabled = enabled;
    return job_events_enable(&recording->source.events, event, enabled);
}

static int on_snapshot(void *context)
{
    struct recording *recording = context;
    recording->snapshot_pending = true;
    recorder_order(recording->recorder, RECORDER_SNAPSHOT);
    return JOB_PENDING;
}

static void on_evlist(void *context, char option, struct buffer *out)
{
    struct source *source = &((struct recording *)context)->source;
    job_events_describe(&(struct job_events){.events = source->events.events, .n_events = source->tracking},
                        option, out);
}

static void on_finish(void *context)
{
    struct recording *recording = context;
    recording->wants_file = false;
    on_enable(recording, NULL, false);
    recorder_order(recording->recorder, RECORDER_FINISH);
}

static void on_hurry(void *context)
{
    struct recording *recording = context;
    recorder_order(recording->recorder, RECORDER_HURRY);
    join(recording);
}

/* Unmapping a ring and closing a file can both stall. */
static void release_on_worker(void *context)
{
    struct recording *recording = context;
    recorder_free(recording->recorder);
    closep(&recording->output_fd);
    source_release(&recording->source);
    record_request_release(&recording->request);
}

static void on_free(void *context)
{
    struct recording *recording = context;
    LIST_REMOVE(recording, link);
    recording->work = (struct work){.run = release_on_worker, .done = free, .context = recording};
    workers_submit(recording->owner->daemon->workers, &recording->work);
}

static const struct job_type record_type = {
    .name = "record",
    .open = on_open,
    .start = on_start,
    .enable = on_enable,
    .snapshot = on_snapshot,
    .evlist = on_evlist,
    .finish = on_finish,
    .hurry = on_hurry,
    .free = on_free,
};

/* The file format is written at offsets, which a file that appends would ignore. */
static int take_output(struct call *call, struct json_object *parameters, bool piped, struct reason *reason)
{
    AUTO(closep) int fd = claim_take_fd(call, parameters, "outputFd", reason);
    if (fd < 0)
        return fd;
    int flags = fcntl(fd, F_GETFL);
    if ((flags & O_ACCMODE) == O_RDONLY)
        return reason_set(reason, -EBADF, "the output is not open for writing");
    if (!piped && flags & O_APPEND)
        return reason_set(reason, -EINVAL, "an output that appends takes only the piped format");
    return take_fd(&fd);
}

static void handle_run(struct call *call, struct json_object *parameters, void *context)
{
    struct recordings *owner = context;
    struct recording *recording = malloc(sizeof *recording);
    if (!recording) {
        call_fail(call, -ENOMEM, "out of memory");
        return;
    }
    *recording = (struct recording){.owner = owner, .id = ++owner->last_id, .output_fd = -1};
    LIST_INSERT_HEAD(&owner->all, recording, link);

    struct reason reason;
    int r = record_request_parse(&recording->request, parameters, &reason);
    if (r == 0)
        r = recording->output_fd = take_output(call, parameters, recording->request.piped, &reason);
    if (r < 0) {
        call_fail(call, r, "%s", reason.text);
        on_free(recording);
        return;
    }
    mapped_finder_init(&recording->source.identifier.finder, call_peer(call)->pid);
    job_new(owner->daemon, call, parameters, &record_type, recording, &recording->job);
}

static void on_switch_cancelled(void *context)
{
    ((struct recording *)context)->switching = NULL;
}

static void handle_switch_file(struct call *call, struct json_object *parameters, void *context)
{
    struct recordings *owner = context;
    int64_t id = member_int64(parameters, "recording");
    struct recording *recording = LIST_FIRST(&owner->all);
    while (recording && recording->id != id)
        recording = LIST_NEXT(recording, link);
    struct call *run =
        recording && recording->wants_file && !recording->joining ? job_call(recording->job) : NULL;
    if (!run || call_peer(run)->uid != call_peer(call)->uid) {
        call_fail(call, -ESRCH, "no such recording of yours waits for a file");
        return;
    }

    struct reason reason;
    int fd = take_output(call, parameters, false, &reason);
    if (fd < 0) {
        call_fail(call, fd, "%s", reason.text);
        return;
    }
    recording->wants_file = false;
    recording->switching = call;
    call_set_hooks(call, &(struct call_hooks){.cancelled = on_switch_cancelled, .context = recording});
    recorder_switch(recording->recorder, fd);
}

static int start(struct daemon *daemon, struct reason *reason)
{
    static const struct method methods[] = {
        {"Run", handle_run, .admin = true}, {"SwitchFile", handle_switch_file, .admin = true}, {0}};
    static const struct interface interface = {"io.perfd.Record", description, methods};
    daemon->recordings = malloc(sizeof *daemon->recordings);
    if (!daemon->recordings)
        return reason_set(reason, -ENOMEM, "%m");
    *daemon->recordings = (struct recordings){.daemon = daemon, .kernel_lock = PTHREAD_MUTEX_INITIALIZER};
    int r = server_add_interface(daemon->server, &interface, daemon->recordings);
    return r < 0 ? reason_set(reason, r, "cannot offer %s: %m", interface.name) : 0;
}

static void stop(struct daemon *daemon)
{
    jobs_drain(daemon->jobs);
    workers_drain(daemon->workers);
    free(TAKE(daemon->recordings));
}

const struct feature record_feature = {.start = start, .stop = stop};
