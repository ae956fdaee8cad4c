#include "daemon/profile/continuous/continuous.h"

#include "daemon/engine/engine.h"
#include "daemon/log.h"
#include "daemon/profile/continuous/window.h"
#include "daemon/profile/labels.h"
#include "daemon/profile/sampler.h"
#include "daemon/profile/settings.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/stacks/pprof.h"
#include "lib/varlink/message.h"

#define QUERIES_MAX 64

/* The settings that a sampler is made from. */
struct choice {
    struct json_object *words; /* all of them, to compare */
    struct names_filter *filter;
    struct sampler_options options;
};

/* One step at a time runs on a worker. Meanwhile the loop changes neither the sampler nor the window. */
struct continuous {
    struct daemon *daemon;
    struct kernel_types *kernel_types;
    struct event *timer;
    struct choice *choice, *next_choice;
    struct sampler *sampler;
    struct window window;
    uint64_t period_ns; /* of the window's samples */
    STAILQ_HEAD(, window_query) queries;
    unsigned n_queries;
    bool busy, cut_wanted, stopping;
    struct reason trouble; /* why there is no sampler */

    struct work work;
    int result;
    struct reason reason;
    struct sampler *changing;
    struct stacks *slice;
    struct buffer encoded;
    struct window_query *answering;
};

static void advance(struct continuous *continuous);

static const struct profile_settings *settings_of(const struct continuous *continuous)
{
    return config_get(continuous->daemon->config, &profile_section);
}

static void free_choice(struct choice *choice)
{
    if (!choice)
        return;
    json_object_put(choice->words);
    names_filter_free(choice->filter);
    free(choice);
}

DEFINE_CLEANUP(struct choice *, free_choice)

static int make_choice(const struct continuous *continuous, struct choice **made, struct reason *reason)
{
    const struct profile_settings *settings = settings_of(continuous);
    AUTO(free_choicep) struct choice *choice = calloc(1, sizeof *choice);
    if (!choice || !(choice->words = json_object_new_object()))
        return reason_set(reason, -ENOMEM, "%m");
    struct json_object *cgroups = json_object_new_array();
    struct json_object *debug =
        settings->debug_directory ? json_object_new_string(settings->debug_directory) : NULL;
    json_object_object_add(choice->words, "cgroups", cgroups);
    json_object_object_add(choice->words, "debug", debug);
    json_object_object_add(choice->words, "frequency", json_object_new_uint64(settings->frequency));
    for (char **pattern = settings->cgroups; cgroups && *pattern; pattern++) {
        AUTO(buffer_release) struct buffer text = {0};
        text_from_bytes(&text, *pattern, strlen(*pattern));
        json_object_array_add(cgroups, json_object_new_string(buffer_string(&text) ?: ""));
    }
    int r = names_filter_new(choice->words, &choice->filter, reason);
    if (r < 0)
        return r;
    /* The clock leaves all hardware counters to the counts. */
    choice->options =
        (struct sampler_options){"cpu-clock",
                                 settings->frequency,
                                 .hierarchy_id = engine_hierarchy_id(continuous->daemon->engine),
                                 .debug_directory = json_object_get_string(debug),
                                 .kernel_types = continuous->kernel_types,
                                 .choose = labels_match_path,
                                 .context = choice->filter};
    *made = TAKE(choice);
    return 0;
}

static void submit(struct continuous *continuous, void (*run)(void *), void (*done)(void *))
{
    continuous->busy = true;
    continuous->work = (struct work){run, done, continuous};
    workers_submit(continuous->daemon->workers, &continuous->work);
}

static void step_done(struct continuous *continuous)
{
    continuous->busy = false;
    advance(continuous);
}

static void take_slice(void *context)
{
    struct continuous *continuous = context;
    continuous->result = sampler_take(continuous->sampler, &continuous->slice, &continuous->reason);
}

static void encode_slice(void *context)
{
    struct continuous *continuous = context;
    continuous->result = pprof_write(continuous->slice, NULL, &continuous->encoded);
}

static void slice_encoded(void *context)
{
    struct continuous *continuous = context;
    int r = continuous->result
                ?: window_add(&continuous->window, stacks_info(continuous->slice), &continuous->encoded);
    if (r < 0)
        log_warning("A slice of the continuous profile is lost: %s", strerror(-r));
    stacks_free(TAKE(continuous->slice));
    buffer_release(&continuous->encoded);
    step_done(continuous);
}

static void slice_taken(void *context)
{
    struct continuous *continuous = context;
    if (continuous->result == 0)
        continuous->result = labels_add_names(continuous->slice, continuous->daemon->names);
    if (continuous->result < 0)
        slice_encoded(continuous);
    else
        submit(continuous, encode_slice, slice_encoded);
}

static void close_sampler(void *context)
{
    struct continuous *continuous = context;
    sampler_free(TAKE(continuous->changing));
}

static void sampler_closed(void *context)
{
    step_done(context);
}

static void open_sampler(void *context)
{
    struct continuous *continuous = context;
    continuous->result =
        sampler_new(&continuous->choice->options, &continuous->changing, &continuous->reason);
}

static void sampler_opened(void *context)
{
    struct continuous *continuous = context;
    continuous->sampler = TAKE(continuous->changing);
    if (continuous->result < 0) {
        continuous->trouble = continuous->reason;
        log_error("Continuous profiling is off until the next reload: %s", continuous->reason.text);
    } else {
        sampler_enable(continuous->sampler, true);
    }
    step_done(continuous);
}

static void apply_choice(struct continuous *continuous)
{
    free_choice(continuous->choice);
    continuous->choice = TAKE(continuous->next_choice);
    continuous->trouble = (struct reason){""};
    uint64_t period_ns = NS_PER_S / continuous->choice->options.frequency;
    if (!continuous->choice->filter || period_ns != continuous->period_ns)
        window_trim(&continuous->window, 0, 0);
    continuous->period_ns = period_ns;
    if (continuous->choice->filter)
        submit(continuous, open_sampler, sampler_opened);
}

static int merge_and_write(struct continuous *continuous, struct window_query *query, struct reason *reason)
{
    AUTO(stacks_freep)
    struct stacks *profile = stacks_new(&(struct stacks_info){"cpu", "nanoseconds", continuous->period_ns});
    if (!profile)
        return reason_set(reason, -ENOMEM, "cannot add up the profile: %m");
    int r =
        window_merge(&continuous->window, query->since_ns, query->until_ns, query->filter, profile, reason);
    if (r < 0)
        return r;
    r = pprof_write(profile, NULL, &query->pprof);
    if (r == 0 && query->output_fd >= 0)
        r = file_write_all(query->output_fd, query->pprof.data, query->pprof.size);
    return r < 0 ? reason_set(reason, r, "cannot write the profile: %m") : 0;
}

static void answer(void *context)
{
    struct continuous *continuous = context;
    continuous->result = merge_and_write(continuous, continuous->answering, &continuous->reason);
}

static struct window_query *next_query(struct continuous *continuous)
{
    struct window_query *query = STAILQ_FIRST(&continuous->queries);
    STAILQ_REMOVE_HEAD(&continuous->queries, link);
    continuous->n_queries--;
    return query;
}

static void answered(void *context)
{
    struct continuous *continuous = context;
    continuous->answering->done(continuous->answering, continuous->result, &continuous->reason);
    step_done(continuous);
}

static void cut(struct continuous *continuous)
{
    continuous->cut_wanted = false;
    struct window_query *query;
    STAILQ_FOREACH(query, &continuous->queries, link)
    query->fresh = true;
    submit(continuous, take_slice, slice_taken);
}

static void advance(struct continuous *continuous)
{
    if (continuous->busy || continuous->stopping)
        return;
    const struct profile_settings *settings = settings_of(continuous);
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    window_trim(&continuous->window, now_ns - MIN(now_ns, settings->max_age_ns), settings->max_bytes);
    if (continuous->next_choice && !continuous->sampler)
        apply_choice(continuous);
    if (continuous->busy)
        return;

    const struct window_query *query = STAILQ_FIRST(&continuous->queries);
    if (query && (query->fresh || !continuous->sampler)) {
        continuous->answering = next_query(continuous);
        submit(continuous, answer, answered);
    } else if (continuous->cut_wanted && continuous->sampler) {
        cut(continuous);
    } else if (continuous->next_choice) {
        continuous->changing = TAKE(continuous->sampler);
        submit(continuous, close_sampler, sampler_closed);
    }
}

void continuous_cut(struct continuous *continuous)
{
    continuous->cut_wanted = true;
    advance(continuous);
}

static void on_timer(int fd, short what, void *context)
{
    continuous_cut(context);
}

int continuous_new(struct daemon *daemon, struct kernel_types *kernel_types, struct continuous **continuous)
{
    struct continuous *new = calloc(1, sizeof *new);
    if (!new || !(new->timer = event_new(daemon->base, -1, EV_PERSIST, on_timer, new))) {
        free(new);
        return -ENOMEM;
    }
    new->daemon = daemon;
    new->kernel_types = kernel_types;
    STAILQ_INIT(&new->queries);
    *continuous = new;
    return 0;
}

void continuous_free(struct continuous *continuous)
{
    if (!continuous)
        return;
    continuous->stopping = true;
    event_free(continuous->timer);
    workers_drain(continuous->daemon->workers);
    while (continuous->n_queries) {
        struct window_query *query = next_query(continuous);
        query->done(query, -ESHUTDOWN, &(struct reason){"perfd is stopping"});
    }
    sampler_free(continuous->sampler);
    window_trim(&continuous->window, 0, 0);
    free_choice(continuous->choice);
    free_choice(continuous->next_choice);
    free(continuous);
}

int continuous_configure(struct continuous *continuous, struct reason *reason)
{
    AUTO(free_choicep) struct choice *choice = NULL;
    int r = make_choice(continuous, &choice, reason);
    if (r < 0)
        return r;
    struct timeval interval = clock_timeval(settings_of(continuous)->interval_ns);
    if ((choice->filter ? event_add(continuous->timer, &interval) : event_del(continuous->timer)) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    const struct choice *latest = continuous->next_choice ?: continuous->choice;
    if (!latest || *continuous->trouble.text || !json_object_equal(latest->words, choice->words)) {
        free_choice(continuous->next_choice);
        continuous->next_choice = TAKE(choice);
        continuous->cut_wanted = continuous->sampler;
    }
    advance(continuous);
    return 0;
}

int continuous_check(const struct continuous *continuous, struct reason *reason)
{
    if (!settings_of(continuous)->cgroups[0])
        return reason_set(
            reason, -ENOENT,
            "continuous profiling is off: name cgroups with Cgroups= in the [Profile] section of "
            "perfd.conf, and reload");
    if (*continuous->trouble.text)
        return reason_set(reason, -EIO, "continuous profiling has failed: %s", continuous->trouble.text);
    return 0;
}

int continuous_ask(struct continuous *continuous, struct window_query *query, struct reason *reason)
{
    int r = continuous_check(continuous, reason);
    if (r < 0)
        return r;
    if (continuous->n_queries == QUERIES_MAX)
        return reason_set(reason, -EBUSY, "%d requests for profiles are waiting already", QUERIES_MAX);
    query->fresh = false;
    STAILQ_INSERT_TAIL(&continuous->queries, query, link);
    continuous->n_queries++;
    continuous_cut(continuous);
    return 0;
}

struct json_object *continuous_status(const struct continuous *continuous)
{
    struct sampler_totals totals =
        continuous->sampler ? sampler_totals(continuous->sampler) : (struct sampler_totals){0};
    struct json_object *status = sampler_totals_json(totals);
    if (!status)
        return NULL;
    json_object_object_add(status, "sampling", json_object_new_boolean(continuous->sampler != NULL));
    json_object_object_add(status, "slices", json_object_new_uint64(continuous->window.n_slices));
    json_object_object_add(status, "windowBytes", json_object_new_uint64(continuous->window.bytes));
    if (*continuous->trouble.text)
        json_object_object_add(status, "problem", json_object_new_string(continuous->trouble.text));
    return status;
}
