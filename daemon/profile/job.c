#include "daemon/profile/job.h"

#include "daemon/engine/engine.h"
#include "daemon/profile/labels.h"
#include "daemon/profile/sampler.h"
#include "daemon/profile/settings.h"
#include "daemon/profile/trigger.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/stacks/pprof.h"
#include "lib/varlink/members.h"

#define DEFAULT_FREQUENCY 99
#define PROGRESS_US 500000

struct profile_job {
    struct daemon *daemon;
    struct job *job;
    int output_fd;
    char *event, *debug_directory;
    struct sampler_options options;
    struct sampler *sampler;
    struct event *progress;

    struct work work;
    int result;
    struct reason reason;
    struct stacks *profile;
    struct sampler_totals totals;
};

static int open_sampler(void *context, struct reason *reason)
{
    struct profile_job *self = context;
    self->options.target = job_target(self->job);
    self->options.from_exec = job_enabling(self->job) == JOB_ENABLE_ON_EXEC;
    if (self->options.target->cpus_given)
        return reason_set(reason, -EINVAL, "a profile is taken on all CPUs");
    return sampler_new(&self->options, &self->sampler, reason);
}

static void report_progress(int fd, short what, void *context)
{
    struct profile_job *self = context;
    struct call *call = job_call(self->job);
    if (call && call_flush(call))
        call_reply(call, REPLY_CONTINUES, sampler_totals_json(sampler_totals(self->sampler)));
}

static int start(void *context, struct reason *reason)
{
    struct profile_job *self = context;
    self->progress = event_new(self->daemon->base, -1, EV_PERSIST, report_progress, self);
    if (!self->progress || event_add(self->progress, &(struct timeval){.tv_usec = PROGRESS_US}) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    job_ready(self->job);
    return 0;
}

static int enable(void *context, const char *event, bool enabled)
{
    if (event)
        return -ENOENT;
    sampler_enable(((struct profile_job *)context)->sampler, enabled);
    return 0;
}

static void take_profile(void *context)
{
    struct profile_job *self = context;
    self->result = sampler_take(self->sampler, &self->profile, &self->reason);
    self->totals = sampler_totals(self->sampler);
}

static void write_profile(void *context)
{
    struct profile_job *self = context;
    AUTO(buffer_release) struct buffer pprof = {0};
    if (self->result == 0 && self->profile) {
        int r = pprof_write(self->profile, NULL, &pprof)
                    ?: file_write_all(self->output_fd, pprof.data, pprof.size);
        if (r < 0)
            self->result = reason_set(&self->reason, r, "cannot write the profile: %m");
    }
    buffer_release(&pprof);
    stacks_free(TAKE(self->profile));
    sampler_free(TAKE(self->sampler));
}

static struct json_object *cgroups_json(const struct job_target *target)
{
    struct json_object *paths = json_object_new_array();
    for (size_t i = 0; paths && i < target->n_cgroups; i++) {
        AUTO(buffer_release) struct buffer text = {0};
        text_from_bytes(&text, target->cgroups[i].path, strlen(target->cgroups[i].path));
        json_object_array_add(paths, json_object_new_string(buffer_string(&text) ?: ""));
    }
    return paths;
}

static void profile_written(void *context)
{
    struct profile_job *self = context;
    if (self->result < 0)
        job_fail(self->job, self->result, "%s", self->reason.text);
    struct json_object *reply = sampler_totals_json(self->totals);
    if (reply)
        json_object_object_add(reply, "cgroups", cgroups_json(job_target(self->job)));
    job_finish(self->job, reply);
}

static void profile_taken(void *context)
{
    struct profile_job *self = context;
    if (self->profile && labels_add_names(self->profile, self->daemon->names) < 0)
        self->result = reason_set(&self->reason, -ENOMEM, "cannot label the profile: %m");
    self->work = (struct work){write_profile, profile_written, self};
    workers_submit(self->daemon->workers, &self->work);
}

static void finish(void *context)
{
    struct profile_job *self = context;
    event_del(self->progress);
    sampler_enable(self->sampler, false);
    if (!job_call(self->job)) {
        profile_taken(self);
        return;
    }
    self->work = (struct work){take_profile, profile_taken, self};
    workers_submit(self->daemon->workers, &self->work);
}

static void close_sampler(void *context)
{
    sampler_free(TAKE(((struct profile_job *)context)->sampler));
}

static void free_job(void *context)
{
    struct profile_job *self = context;
    if (self->sampler) {
        self->work = (struct work){close_sampler, free_job, self};
        workers_submit(self->daemon->workers, &self->work);
        return;
    }
    if (self->progress)
        event_free(self->progress);
    closep(&self->output_fd);
    free(self->event);
    free(self->debug_directory);
    free(self);
}

static const struct job_type profile_type = {.name = "profile",
                                             .open = open_sampler,
                                             .start = start,
                                             .enable = enable,
                                             .finish = finish,
                                             .free = free_job};

static int read_options(struct profile_job *self, struct json_object *parameters, struct reason *reason)
{
    const struct profile_settings *settings = config_get(self->daemon->config, &profile_section);
    const char *event = member_string(parameters, "event");
    struct json_object *given = json_object_object_get(parameters, "frequency");
    int64_t frequency = given ? json_object_get_int64(given) : DEFAULT_FREQUENCY;
    bool off_cpu = member_flag(parameters, "offCpu");
    if (frequency < 1 || frequency > TRIGGER_FREQUENCY_MAX)
        return reason_set(reason, -EINVAL, "the frequency must be from 1 to %d", TRIGGER_FREQUENCY_MAX);
    if (off_cpu && (event || given))
        return reason_set(reason, -EINVAL,
                          "time off the CPU is not sampled, so it has no event or frequency");
    if ((event && !(self->event = strdup(event))) ||
        (settings->debug_directory && !(self->debug_directory = strdup(settings->debug_directory))))
        return reason_set(reason, -ENOMEM, "%m");
    self->options = (struct sampler_options){
        self->event, frequency, off_cpu, engine_hierarchy_id(self->daemon->engine), self->debug_directory};
    return 0;
}

void profile_job_run(struct daemon *daemon, struct kernel_types *kernel_types, struct call *call,
                     struct json_object *parameters, int output_fd)
{
    struct profile_job *self = malloc(sizeof *self);
    if (!self) {
        close(output_fd);
        call_fail(call, -ENOMEM, "%m");
        return;
    }
    *self = (struct profile_job){daemon, .output_fd = output_fd};
    struct reason reason;
    int r = read_options(self, parameters, &reason);
    if (r < 0) {
        free_job(self);
        call_fail(call, r, "%s", reason.text);
        return;
    }
    self->options.kernel_types = kernel_types;
    job_new(daemon, call, parameters, &profile_type, self, &self->job);
}
