/* io.perfd.Profile. */
#include <sys/stat.h>

#include "daemon/profile/continuous/scrape.h"
#include "daemon/profile/job.h"
#include "daemon/profile/sampler.h"
#include "daemon/profile/settings.h"
#include "lib/base/clock.h"
#include "lib/varlink/members.h"

struct profiler {
    struct daemon *daemon;
    struct continuous *continuous;
    struct scrapes scrapes;
    struct kernel_types kernel_types;
};

struct past_call {
    struct window_query query; /* first */
    struct call *call;         /* NULL once the client has left */
};

/* Only a regular file, since writing to anything else could hold up a worker for ever. */
static int take_output(struct call *call, struct json_object *parameters)
{
    AUTO(closep)
    int fd = call_take_fd(call, member_int(parameters, "outputFd"));
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return take_fd(&fd);
    call_fail(call, -EBADF, "outputFd must be the index of a regular file that comes with the request");
    return -EBADF;
}

static void handle_run(struct call *call, struct json_object *parameters, void *context)
{
    struct profiler *profiler = context;
    int fd = take_output(call, parameters);
    if (fd >= 0)
        profile_job_run(profiler->daemon, &profiler->kernel_types, call, parameters, fd);
}

static void past_answered(struct window_query *query, int r, const struct reason *reason)
{
    struct past_call *past = (struct past_call *)query;
    if (past->call && r < 0)
        call_fail(past->call, r, "%s", reason->text);
    else if (past->call)
        call_reply(past->call, REPLY_LAST, NULL);
    closep(&query->output_fd);
    names_filter_free(query->filter);
    buffer_release(&query->pprof);
    free(past);
}

static void past_cancelled(void *context)
{
    ((struct past_call *)context)->call = NULL;
}

static int read_query(struct json_object *parameters, struct window_query *query, struct reason *reason)
{
    struct json_object *until = json_object_object_get(parameters, "untilNs");
    int64_t now_ns = (int64_t)clock_ns(CLOCK_REALTIME);
    int64_t since_ns = member_int64(parameters, "sinceNs");
    int64_t until_ns = until ? MIN(json_object_get_int64(until), now_ns) : now_ns;
    if (since_ns < 0 || until_ns <= since_ns)
        return reason_set(reason, -EINVAL, "the period must begin in the past, and before it ends");
    query->since_ns = since_ns;
    query->until_ns = until_ns;
    return names_filter_new(parameters, &query->filter, reason);
}

static void handle_get_past(struct call *call, struct json_object *parameters, void *context)
{
    AUTO(closep) int fd = take_output(call, parameters);
    if (fd < 0)
        return;
    struct past_call *past = malloc(sizeof *past);
    if (!past) {
        call_fail(call, -ENOMEM, "%m");
        return;
    }
    *past = (struct past_call){{.output_fd = take_fd(&fd), .done = past_answered}, call};
    call_set_hooks(call, &(struct call_hooks){.cancelled = past_cancelled, .context = past});
    struct reason reason;
    int r = read_query(parameters, &past->query, &reason)
                ?: continuous_ask(((struct profiler *)context)->continuous, &past->query, &reason);
    if (r < 0)
        past_answered(&past->query, r, &reason);
}

static const struct interface interface = {
    "io.perfd.Profile",
    "# Stack profiles. Each is written to a regular file that the caller passes, as gzipped pprof.\n"
    "interface io.perfd.Profile\n" JOB_TYPES "# Samples the job's target until the job ends.\n"
    "method Run(job: Job, outputFd: int, event: ?string, frequency: ?int, offCpu: ?bool) -> "
    "(" JOB_REPLY_FIELDS ",\n  " SAMPLER_TOTALS_IDL ", cgroups: ?[]string)\n"
    "# A period of the continuous profile.\n"
    "method GetPast(outputFd: int, sinceNs: int, untilNs: ?int, " NAMES_FILTER_IDL ") -> ()\n",
    (const struct method[]){
        {"Run", handle_run, .admin = true}, {"GetPast", handle_get_past, .admin = true}, {0}},
};

static int reload(struct daemon *daemon, struct reason *reason)
{
    return continuous_configure(daemon->profiler->continuous, reason);
}

static int start(struct daemon *daemon, struct reason *reason)
{
    struct profiler *profiler = daemon->profiler = calloc(1, sizeof *profiler);
    int r = profiler ? continuous_new(daemon, &profiler->kernel_types, &profiler->continuous) : -ENOMEM;
    if (r == 0) {
        profiler->daemon = daemon;
        pthread_mutex_init(&profiler->kernel_types.lock, NULL);
        profiler->scrapes = (struct scrapes){daemon, profiler->continuous};
        r = server_add_interface(daemon->server, &interface, profiler)
                ?: http_add_path(daemon->http, SCRAPE_PATH, scrape_begin, &profiler->scrapes);
    }
    return r < 0 ? reason_set(reason, r, "cannot set up profiling: %m") : reload(daemon, reason);
}

static void status(struct daemon *daemon, struct json_object *features)
{
    json_object_object_add(features, "profile", continuous_status(daemon->profiler->continuous));
}

static void stop(struct daemon *daemon)
{
    if (!daemon->profiler)
        return;
    scrapes_cancel(&daemon->profiler->scrapes);
    continuous_free(daemon->profiler->continuous);
    jobs_drain(daemon->jobs);
    kernel_types_release(&daemon->profiler->kernel_types);
    free(TAKE(daemon->profiler));
}

const struct feature profile_feature = {&profile_section, start, reload, status, stop};
