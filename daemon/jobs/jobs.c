#include "daemon/jobs/jobs.h"

#include "lib/base/basics.h"
#include "lib/config/config.h"
#include "lib/varlink/members.h"

/* A job needs one round for each piece of work that it can submit only from the loop. */
#define DRAIN_ROUNDS 8

struct jobs {
    struct daemon *daemon;
    TAILQ_HEAD(, job_listing) listings;
    uint64_t running, started;
};

struct jobs_settings {
    uint64_t max_jobs;
};

static const struct config_key keys[] = {
    {"MaxJobs", CONFIG_NUMBER, offsetof(struct jobs_settings, max_jobs), "64",
     "How many stat, record, trace, ftrace and profile jobs may run at once. With 0, none may.", 0, 4096},
    {0},
};

static const struct config_section section = {"Jobs", sizeof(struct jobs_settings), keys};

int jobs_admit(struct jobs *jobs, struct job_listing *listing, struct reason *reason)
{
    const struct jobs_settings *settings = config_get(jobs->daemon->config, &section);
    if (jobs->running >= settings->max_jobs)
        return reason_set(reason, -EBUSY, "too many jobs: MaxJobs in [Jobs] allows %u at once",
                          (unsigned)settings->max_jobs);
    listing->id = ++jobs->started;
    jobs->running++;
    TAILQ_INSERT_TAIL(&jobs->listings, listing, link);
    return 0;
}

void jobs_forget(struct jobs *jobs, struct job_listing *listing)
{
    jobs->running--;
    TAILQ_REMOVE(&jobs->listings, listing, link);
}

void jobs_drain(struct jobs *jobs)
{
    for (unsigned round = 0; jobs && jobs->running > 0; round++) {
        for (struct job_listing *listing = TAILQ_FIRST(&jobs->listings), *next; listing; listing = next) {
            next = TAILQ_NEXT(listing, link);
            job_shut_down(listing->job, round >= DRAIN_ROUNDS);
        }
        workers_drain(jobs->daemon->workers);
    }
}

static void handle_list(struct call *call, struct json_object *parameters, void *context)
{
    struct jobs *jobs = context;
    struct json_object *list = json_object_new_array(), *reply = json_object_new_object();
    struct job_listing *listing;
    TAILQ_FOREACH (listing, &jobs->listings, link) {
        struct json_object *item = json_object_new_object();
        json_object_object_add(item, "id", json_object_new_uint64(listing->id));
        json_object_object_add(item, "type", json_object_new_string(listing->type));
        json_object_object_add(item, "clientPid", json_object_new_int(listing->client.pid));
        json_object_object_add(item, "clientUid", json_object_new_int64(listing->client.uid));
        json_object_array_add(list, item);
    }
    json_object_object_add(reply, "jobs", list);
    call_reply(call, REPLY_LAST, reply);
}

static void handle_stop(struct call *call, struct json_object *parameters, void *context)
{
    struct jobs *jobs = context;
    uint64_t id = member_uint64(parameters, "id");
    struct job_listing *listing;
    TAILQ_FOREACH (listing, &jobs->listings, link)
        if (listing->id == id) {
            job_stop(listing->job);
            call_reply(call, REPLY_LAST, NULL);
            return;
        }
    call_fail(call, -ESRCH, "there is no job %llu", (unsigned long long)id);
}

static const struct method methods[] = {{"List", handle_list, true}, {"Stop", handle_stop, true}, {0}};

static const struct interface interface = {
    "io.perfd.Jobs",
    "# The jobs that are running: stat, record, trace, ftrace and profile.\n"
    "interface io.perfd.Jobs\n"
    "type Listing (id: int, type: string, clientPid: int, clientUid: int)\n"
    "method List() -> (jobs: []Listing)\n"
    "# The job reports to its own client, and ends.\n"
    "method Stop(id: int) -> ()\n",
    methods,
};

static int start(struct daemon *daemon, struct reason *reason)
{
    struct jobs *jobs = daemon->jobs = calloc(1, sizeof *jobs);
    if (!jobs)
        return reason_set(reason, -ENOMEM, "%m");
    jobs->daemon = daemon;
    TAILQ_INIT(&jobs->listings);
    int r = server_add_interface(daemon->server, &interface, jobs);
    return r < 0 ? reason_set(reason, r, "cannot serve %s: %m", interface.name) : 0;
}

static void status(struct daemon *daemon, struct json_object *features)
{
    struct json_object *counts = json_object_new_object();
    json_object_object_add(counts, "running", json_object_new_uint64(daemon->jobs->running));
    json_object_object_add(counts, "started", json_object_new_uint64(daemon->jobs->started));
    json_object_object_add(features, "jobs", counts);
}

static void stop(struct daemon *daemon)
{
    jobs_drain(daemon->jobs);
    free(TAKE(daemon->jobs));
}

const struct feature jobs_feature = {.settings = &section, .start = start, .status = status, .stop = stop};
