/* /metrics. Nothing is kept until the HTTP server listens. */

#include "daemon/context/context.h"
#include "daemon/engine/engine.h"
#include "daemon/http/http.h"
#include "daemon/log.h"
#include "daemon/metrics/health.h"
#include "daemon/names/names.h"
#include "daemon/stash.h"
#include "lib/base/clock.h"
#include "lib/config/config.h"
#include "lib/metrics/exposition.h"
#include "lib/metrics/image.h"

#define STORED_NAME "metrics"
#define SHARED_AGE_NS (100 * NS_PER_MS)

struct settings {
    char **styles, **context;
    uint64_t max_cgroups, max_sums, keep_ns, keep_lasting_ns;
};

/* The controllers' files, read on a worker for the scrapes that wait. */
struct gathering {
    struct work work;
    struct controllers *controllers;
    struct snapshot *snapshot;
    unsigned kinds;
    struct context *contexts; /* by row */
    struct http_request **requests;
    size_t n_requests, capacity;
};

struct metrics {
    struct daemon *daemon;
    struct series_table table;
    struct engine_observer observer;
    bool active;
    int stored; /* the stash, or negative */
    uint64_t fresh_ns;
    size_t last_size;
    struct gathering gathering;
};

static int check_style(const char *value, struct reason *reason)
{
    return strcasecmp(value, "perfd") == 0 || strcasecmp(value, "cadvisor") == 0
               ? 0
               : reason_set(reason, -EINVAL, "\"%s\" is neither perfd nor cadvisor", value);
}

static int check_context(const char *value, struct reason *reason)
{
    return context_kind_bit(value)
               ? 0
               : reason_set(reason, -EINVAL, "\"%s\" is not cpu, memory, io or pressure", value);
}

static const struct config_section section = {
    "Metrics",
    sizeof(struct settings),
    (const struct config_key[]){
        {"Style", CONFIG_LIST, offsetof(struct settings, styles), "perfd",
         "The names under which /metrics serves each cgroup's counts: perfd, cadvisor or both. "
         "With cadvisor, dashboards made for container_perf_events_total work. "
         "A fleet report by cgroup, unit, pod or container needs perfd.",
         .check = check_style},
        {"Context", CONFIG_LIST, offsetof(struct settings, context), NULL,
         "The controllers' figures to read at each scrape, of cpu (throttling), memory, io and pressure.",
         .check = check_context},
        {"MaxCgroups", CONFIG_NUMBER, offsetof(struct settings, max_cgroups), "16384",
         "How many cgroups have series of their own. "
         "The others' work goes to the nearest ancestor that has one. "
         "With 0, only the sums by unit, slice and namespace are served.",
         .max = 1 << 20},
        {"MaxSums", CONFIG_NUMBER, offsetof(struct settings, max_sums), "4096",
         "How many units have a sum, and as many slices and namespaces.", .max = 1 << 20},
        {"KeepRemoved", CONFIG_DURATION, offsetof(struct settings, keep_ns), "5min",
         "For how long, at least, a removed cgroup's final value is served. Keep it above the scrape "
         "interval."},
        {"KeepSums", CONFIG_DURATION, offsetof(struct settings, keep_lasting_ns), "8d",
         "For how long the sum of a service, slice or namespace is served after its last cgroup went, "
         "so that a job that runs every week adds to the same series."},
        {0},
    },
};

static const struct settings *settings_of(const struct metrics *metrics)
{
    return config_get(metrics->daemon->config, &section);
}

static bool has_style(const struct settings *settings, const char *name)
{
    for (char **style = settings->styles; *style; style++)
        if (strcasecmp(*style, name) == 0)
            return true;
    return false;
}

/* Scrapes are fresh, but however many there are, they interrupt the CPUs only so often. */
static int take_snapshot(struct metrics *metrics, struct snapshot **snapshot)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool fresh = now_ns - metrics->fresh_ns >= SHARED_AGE_NS;
    if (fresh)
        metrics->fresh_ns = now_ns;
    return engine_snapshot(metrics->daemon->engine, fresh ? 0 : SHARED_AGE_NS, snapshot);
}

static void store(struct metrics *metrics)
{
    if (metrics->stored < 0)
        return;
    AUTO(buffer_release) struct buffer image = {0};
    image_write(&metrics->table, &image);
    stash_write(metrics->stored, STORED_NAME, &image);
}

static void answer(struct metrics *metrics, struct http_request *request, const struct snapshot *snapshot)
{
    const struct settings *settings = settings_of(metrics);
    const struct exposition_options options = {has_style(settings, "perfd"), has_style(settings, "cadvisor"),
                                               settings->context[0]};
    struct buffer body = {0};
    buffer_reserve(&body, metrics->last_size + metrics->last_size / 16);
    exposition_write(&body, &metrics->table, snapshot, &options);
    health_write(&body, metrics->daemon, &metrics->table, snapshot);
    metrics->last_size = body.size;
    http_reply(request, EXPOSITION_TYPE, &body);
}

/* `gathered` may be NULL. */
static void answer_all(struct metrics *metrics, struct http_request **requests, size_t n_requests,
                       const struct gathering *gathered)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    int r = take_snapshot(metrics, &snapshot) ?: series_update(&metrics->table, snapshot);
    for (size_t i = 0; r == 0 && gathered && i < gathered->snapshot->n_rows; i++)
        if (gathered->contexts[i].present)
            series_add_context(&metrics->table, gathered->snapshot->rows[i].cgroup, &gathered->contexts[i]);
    if (r == 0) {
        series_expire(&metrics->table, snapshot->monotonic_ns);
        store(metrics);
    }
    for (size_t i = 0; i < n_requests; i++)
        if (r < 0)
            http_fail(requests[i], 500, "cannot read the counts: %s", strerror(-r));
        else
            answer(metrics, requests[i], snapshot);
}

static void gather(void *context)
{
    const struct gathering *gathering = &((struct metrics *)context)->gathering;
    const struct context_mounts *mounts = context_mounts(gathering->controllers);
    for (size_t i = 0; i < gathering->snapshot->n_rows; i++) {
        const struct snapshot_row *row = &gathering->snapshot->rows[i];
        if (!row->hidden && !row->removed_ns)
            context_read(mounts, row->cgroup->path, gathering->kinds, &gathering->contexts[i]);
    }
}

static void gathering_release(struct gathering *gathering)
{
    snapshot_unref(gathering->snapshot);
    free(gathering->contexts);
    free(gathering->requests);
    *gathering = (struct gathering){0};
}

static void on_gathered(void *context)
{
    struct metrics *metrics = context;
    answer_all(metrics, metrics->gathering.requests, metrics->gathering.n_requests, &metrics->gathering);
    gathering_release(&metrics->gathering);
}

static int join_gathering(struct metrics *metrics, struct http_request *request)
{
    struct gathering *gathering = &metrics->gathering;
    if (array_reserve(&gathering->requests, &gathering->capacity, gathering->n_requests + 1, sizeof request) <
        0)
        return -ENOMEM;
    if (gathering->n_requests == 0) {
        int r = take_snapshot(metrics, &gathering->snapshot);
        if (r < 0 ||
            !(gathering->contexts = calloc(gathering->snapshot->n_rows, sizeof *gathering->contexts))) {
            gathering_release(gathering);
            return r ?: -ENOMEM;
        }
        for (char **kind = settings_of(metrics)->context; *kind; kind++)
            gathering->kinds |= context_kind_bit(*kind);
        gathering->controllers = metrics->daemon->controllers;
        gathering->work = (struct work){gather, on_gathered, metrics};
        workers_submit(metrics->daemon->workers, &gathering->work);
    }
    gathering->requests[gathering->n_requests++] = request;
    return 0;
}

static void on_scrape(struct http_request *request, void *context)
{
    struct metrics *metrics = context;
    int r = 0;
    if (settings_of(metrics)->context[0])
        r = join_gathering(metrics, request);
    else
        answer_all(metrics, &request, 1, NULL);
    if (r < 0)
        http_fail(request, 500, "cannot read the controllers: %s", strerror(-r));
}

static void on_forgotten(void *context, struct cgroup_identity *cgroup, struct cgroup_identity *parent,
                         const uint64_t *self, const uint64_t *departed, size_t n_events, bool hidden)
{
    struct metrics *metrics = context;
    if (n_events == metrics->table.n_events)
        series_forget(&metrics->table, cgroup, parent->id, self, departed, hidden, clock_ns(CLOCK_MONOTONIC));
}

static const struct cgroup_names *get_names(void *names, struct cgroup_identity *cgroup)
{
    return names_get(names, cgroup);
}

static void adopt(struct metrics *metrics, const struct snapshot *snapshot)
{
    AUTO(buffer_release) struct buffer image = {0};
    metrics->stored = stash_open(metrics->daemon, STORED_NAME, &image);
    int r = image.size > 0 ? image_read(&metrics->table, snapshot, image.data, image.size) : 0;
    if (r < 0)
        log_warning("cannot take over the last process's metrics (%s); some counters will reset",
                    strerror(-r));
}

/* The update also gives the table the new events before the engine next forgets a cgroup. */
static int metrics_reload(struct daemon *daemon, struct reason *reason)
{
    struct metrics *metrics = daemon->metrics;
    if (!metrics->active && !http_is_listening(daemon->http))
        return 0;
    const struct settings *settings = settings_of(metrics);
    metrics->table.options = (struct series_options){
        {settings->max_cgroups, settings->max_sums, settings->max_sums, settings->max_sums},
        settings->keep_ns,
        settings->keep_lasting_ns,
        get_names,
        daemon->names};

    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    int r = engine_snapshot(daemon->engine, SHARED_AGE_NS, &snapshot);
    if (r == 0 && !metrics->active) {
        adopt(metrics, snapshot);
        metrics->observer = (struct engine_observer){.forgotten = on_forgotten, .context = metrics};
        engine_observe(daemon->engine, &metrics->observer);
        metrics->active = true;
    }
    r = r ?: series_update(&metrics->table, snapshot);
    return r < 0 ? reason_set(reason, r, "cannot set up the metrics: %m") : 0;
}

static int metrics_start(struct daemon *daemon, struct reason *reason)
{
    struct metrics *metrics = daemon->metrics = calloc(1, sizeof *metrics);
    if (!metrics)
        return -ENOMEM;
    metrics->daemon = daemon;
    metrics->stored = -1;
    return http_add_path(daemon->http, "/metrics", on_scrape, metrics) ?: metrics_reload(daemon, reason);
}

static void metrics_stop(struct daemon *daemon)
{
    struct metrics *metrics = TAKE(daemon->metrics);
    if (!metrics)
        return;
    if (metrics->active) {
        workers_drain(daemon->workers);
        engine_unobserve(&metrics->observer);
        store(metrics);
    }
    closep(&metrics->stored);
    series_clear(&metrics->table);
    free(metrics);
}

const struct feature metrics_feature = {&section, metrics_start, metrics_reload, .stop = metrics_stop};
