#include "cli/profile/fetch.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "cli/client.h"
#include "cli/filter.h"
#include "cli/jobs/run.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stacks/pprof.h"
#include "lib/varlink/members.h"

#define FILE_BYTES_MAX (1u << 30)

void fetched_release(struct fetched *fetched)
{
    stacks_free(TAKE(fetched->profile));
    stacks_free(TAKE(fetched->base));
}

static int read_profile(const char *path, const char *name, struct stacks **profile)
{
    AUTO(buffer_release) struct buffer bytes = {0};
    struct reason reason;
    int r = file_read(AT_FDCWD, path, FILE_BYTES_MAX, &bytes);
    if (r < 0)
        reason_format(&reason, r, "%m");
    else
        r = pprof_read(bytes.data, bytes.size, profile, &reason);
    return r < 0 ? -complain("cannot read %s: %s", name, reason.text) : 0;
}

int fetch_file(const char *path, struct stacks **profile)
{
    return read_profile(path, path, profile);
}

static int make_inbox(struct json_object *parameters)
{
    int fd = parameters ? memfd_create("profile", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return -complain("cannot make room for the profile: %m");
    json_object_object_add(parameters, "outputFd", json_object_new_int(0));
    return fd;
}

static int read_inbox(int fd, struct stacks **profile)
{
    return read_profile(file_path_of_fd(fd).text, "the daemon's profile", profile);
}

static void set_title(struct stacks *profile, const char *title)
{
    snprintf(stacks_info(profile)->title, sizeof stacks_info(profile)->title, "%s", title);
}

struct live {
    const struct profile_options *options;
    bool shows_progress;
    uint64_t started_ns;
    struct json_object *last; /* the last reply */
};

static int on_reply(void *context, struct json_object *reply)
{
    struct live *live = context;
    live->started_ns = live->started_ns ?: clock_ns(CLOCK_MONOTONIC);
    bool last = json_object_object_get(reply, "cgroups");
    if (last)
        live->last = json_object_get(reply);
    if (!live->shows_progress)
        return 0;
    fputs("\r\033[K", stderr);
    if (last)
        return 0;
    fprintf(stderr, "Profiling: %" PRIu64 " s", (clock_ns(CLOCK_MONOTONIC) - live->started_ns) / NS_PER_S);
    if (live->options->job.timeout_ns)
        fprintf(stderr, " of %.0f", (double)live->options->job.timeout_ns / (double)NS_PER_S);
    /* The cursor goes back, so that whatever the workload prints replaces this line. */
    fprintf(stderr, ", %" PRIu64 " samples. Ctrl-C ends it early.\r", member_uint64(reply, "samples"));
    return 0;
}

/* Some of a job's cgroups, as the daemon resolved them. */
struct subtrees {
    struct json_object *paths;
    size_t first, end;
};

static bool is_in_subtrees(const struct label *labels, size_t count, void *context)
{
    const struct subtrees *subtrees = context;
    AUTO(buffer_release) struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        if (strcmp(labels[i].key, "cgroup") == 0)
            text_from_bytes(&text, labels[i].value, strlen(labels[i].value));
    const char *path = buffer_string(&text);
    for (size_t i = subtrees->first; path && i < subtrees->end; i++) {
        const char *top = json_object_get_string(json_object_array_get_idx(subtrees->paths, i));
        size_t size = strlen(top);
        if (strncmp(path, top, size) == 0 && (size == 1 || path[size] == '/' || path[size] == '\0'))
            return true;
    }
    return false;
}

/* The baseline was sampled by the same job, as its last cgroup. */
static int split_baseline(struct fetched *fetched, struct json_object *paths)
{
    AUTO(stacks_freep) struct stacks *both = TAKE(fetched->profile);
    size_t count = json_object_array_length(paths);
    fetched->profile = stacks_new(stacks_info(both));
    fetched->base = stacks_new(stacks_info(both));
    if (!fetched->profile || !fetched->base ||
        stacks_merge(fetched->profile, both, is_in_subtrees, &(struct subtrees){paths, 0, count - 1}) < 0 ||
        stacks_merge(fetched->base, both, is_in_subtrees, &(struct subtrees){paths, count - 1, count}) < 0)
        return -complain("out of memory");
    return 0;
}

static void describe_target(const struct job_options *job, struct buffer *title)
{
    if (job->cgroups)
        buffer_add_text(title, job->cgroups);
    else if (job->pids || job->tids)
        buffer_printf(title, "%s %s", job->pids ? "process" : "thread", job->pids ?: job->tids);
    else if (!job->command)
        buffer_add_text(title, "the whole host");
    else
        for (char **word = job->command; *word; word++)
            buffer_printf(title, "%s%s", word == job->command ? "" : " ", *word);
}

static struct json_object *run_parameters(const struct profile_options *options)
{
    struct json_object *parameters = json_object_new_object();
    if (parameters && options->event)
        json_object_object_add(parameters, "event", json_object_new_string(options->event));
    if (parameters && options->frequency)
        json_object_object_add(parameters, "frequency",
                               json_object_new_int64(MIN(options->frequency, INT32_MAX)));
    if (parameters && options->off_cpu)
        json_object_object_add(parameters, "offCpu", json_object_new_boolean(true));
    return parameters;
}

int fetch_live(struct profile_options *options, struct fetched *fetched)
{
    AUTO(buffer_release) struct buffer title = {0};
    describe_target(&options->job, &title);
    if (options->baseline == BASELINE_CGROUP && job_options_append(&options->job.cgroups, options->diff) < 0)
        return -complain("out of memory");
    AUTO(json_object_putp) struct json_object *parameters = run_parameters(options);
    AUTO(closep) int inbox = make_inbox(parameters);
    if (inbox < 0)
        return inbox;

    struct live live = {options, isatty(STDERR_FILENO)};
    struct job_request request = {"io.perfd.Profile.Run",
                                  parameters,
                                  &inbox,
                                  1,
                                  on_reply,
                                  .context = &live,
                                  .stdout_is_taken = !options->output && options->format != RENDER_SUMMARY};
    struct job_outcome outcome;
    fetched->status = job_run(&options->job, &request, &outcome);
    AUTO(json_object_putp) struct json_object *last = live.last;
    if (!outcome.completed || !last)
        return 0;
    if (member_uint64(last, "lost"))
        complain("%" PRIu64 " samples were lost for want of room, and %" PRIu64 " taken",
                 member_uint64(last, "lost"), member_uint64(last, "samples"));
    if (options->verbose)
        fprintf(stderr,
                "%" PRIu64 " samples took %.1f ms in the kernel, and perfd finished %" PRIu64 " of them.\n",
                member_uint64(last, "samples"), (double)member_uint64(last, "kernelNs") / (double)NS_PER_MS,
                member_uint64(last, "stalled"));

    int r = read_inbox(inbox, &fetched->profile);
    if (r == 0 && options->baseline == BASELINE_CGROUP)
        r = split_baseline(fetched, json_object_object_get(last, "cgroups"));
    if (r == 0)
        set_title(fetched->profile, buffer_string(&title) ?: "");
    if (r == 0 && fetched->base)
        set_title(fetched->base, options->diff);
    return r;
}

/* As in a job, a bare name may be a service's. */
static int add_cgroups(struct json_object *parameters, const char *list)
{
    AUTO(freep) char *copy = strdup(list);
    int error = copy ? 0 : ENOMEM;
    for (char *rest = copy, *name; !error && (name = strsep(&rest, ","));) {
        AUTO(freep) char *service = NULL;
        if (*name)
            error = filter_add(parameters, "cgroups", name);
        if (*name && !strpbrk(name, "/.") && asprintf(&service, "%s.service", name) >= 0)
            error = error ?: filter_add(parameters, "cgroups", service);
    }
    return -error;
}

static int ask_past(struct json_object *filter, const char *cgroups, uint64_t since_ns, uint64_t until_ns,
                    struct stacks **profile)
{
    AUTO(json_object_putp) struct json_object *parameters = NULL;
    if (!filter)
        parameters = json_object_new_object();
    if ((filter && json_object_deep_copy(filter, &parameters, NULL) < 0) ||
        (parameters && cgroups && add_cgroups(parameters, cgroups) < 0))
        return -complain("out of memory");
    AUTO(closep) int inbox = make_inbox(parameters);
    if (inbox < 0)
        return inbox;
    json_object_object_add(parameters, "sinceNs", json_object_new_uint64(since_ns));
    json_object_object_add(parameters, "untilNs", json_object_new_uint64(until_ns));

    AUTO(client_freep) struct client *client = NULL;
    struct reason reason;
    struct client_request request = {"io.perfd.Profile.GetPast", .fds = &inbox, .n_fds = 1};
    if (client_connect(&client, &reason) < 0)
        return -complain("%s", reason.text);
    request.parameters = TAKE(parameters);
    if (client_send(client, &request, &reason) < 0 || client_receive(client, NULL, &reason) < 0)
        return -complain("%s", reason.text);
    int r = read_inbox(inbox, profile);
    if (r == 0)
        set_title(*profile, cgroups ?: "the continuous profile");
    return r;
}

int fetch_past(const struct profile_options *options, struct fetched *fetched)
{
    uint64_t since_ns = options->since_ns, until_ns = options->until_ns;
    int r = ask_past(options->filter, options->job.cgroups, since_ns, until_ns, &fetched->profile);
    if (r < 0)
        return r;
    if (options->baseline == BASELINE_CGROUP)
        return ask_past(NULL, options->diff, since_ns, until_ns, &fetched->base);
    if (options->baseline != BASELINE_EARLIER)
        return 0;
    uint64_t earlier_ns = MIN(options->earlier_ns, since_ns);
    return ask_past(options->filter, options->job.cgroups, since_ns - earlier_ns, until_ns - earlier_ns,
                    &fetched->base);
}
