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

struct settings {
    char **styles, **context;
    uint64_t max_cgroups, max_sums, keep_ns, keep_lasting_ns;
};

/* The controllers' files, read on a worker for all the scrapes that wait. */
struct gathering {
    struct controllers *controllers;
    struct snapshot *snapshot;
    unsigned kinds;
    struct context *contexts; /* by row */
};

/* An update of the table, and a reply. The table is a worker's meanwhile, so the engine forgets no cgroup. */
struct writing {
    struct snapshot *snapshot;
    struct http_request *request; /* NULL after a reload */
    struct exposition_options options;
    struct buffer body;
    int result;
};

struct metrics {
    struct daemon *daemon;
    struct series_table table;
    struct engine_observer observer;
    bool active, busy;
    bool reloaded, has_events; /* since the last update began; and whether the table's are the engine's */
    int stored;                /* the stash, or negative */
    uint64_t fresh_ns;
    size_t last_size;

    struct http_request **requests; /* oldest first */
    size_t n_requests, capacity;
    size_t n_gathered; /* how many of them the last gathering is for */
    struct work work;
    struct gathering gathering;
    struct writing writing;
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
    bool fresh = now_ns - metrics->fresh_ns >= ENGINE_SHARED_AGE_NS;
    if (fresh)
        metrics->fresh_ns = now_ns;
    return engine_snapshot(metrics->daemon->engine, fresh ? 0 : ENGINE_SHARED_AGE_NS, snapshot);
}

static void store(struct metrics *metrics)
{
    if (metrics->stored < 0)
        return;
    AUTO(buffer_release) struct buffer image = {0};
    image_write(&metrics->table, &image);
    stash_write(metrics->stored, STORED_NAME, &image);
}

static void serve_next(struct metrics *metrics);

static struct http_request *take_request(struct metrics *metrics)
{
    struct http_request *request = metrics->requests[0];
    memmove(metrics->requests, metrics->requests + 1, --metrics->n_requests * sizeof request);
    metrics->n_gathered -= metrics->n_gathered > 0;
    return request;
}

static void gathering_release(struct gathering *gathering)
{
    snapshot_unref(gathering->snapshot);
    free(gathering->contexts);
    *gathering = (struct gathering){0};
}

static void write_body(void *context)
{
    struct metrics *metrics = context;
    struct writing *writing = &metrics->writing;
    const struct gathering *gathered = &metrics->gathering;
    writing->result = writing->result ?: series_update(&metrics->table, writing->snapshot);
    if (writing->result < 0 || !writing->request)
        return;
    for (size_t i = 0; gathered->snapshot && i < gathered->snapshot->n_rows; i++)
        if (gathered->contexts[i].present)
            series_add_context(&metrics->table, gathered->snapshot->rows[i].cgroup, &gathered->contexts[i]);
    series_expire(&metrics->table, writing->snapshot->monotonic_ns);
    store(metrics);
    buffer_reserve(&writing->body, metrics->last_size + metrics->last_size / 16);
    exposition_write(&writing->body, &metrics->table, writing->snapshot, &writing->options);
}

static void on_written(void *context)
{
    struct metrics *metrics = context;
    struct writing *writing = &metrics->writing;
    if (writing->request && writing->result < 0) {
        http_fail(writing->request, 500, "cannot read the counts: %s", strerror(-writing->result));
    } else if (writing->request) {
        health_write(&writing->body, metrics->daemon, &metrics->table, writing->snapshot);
        metrics->last_size = writing->body.size;
        http_reply(writing->request, EXPOSITION_TYPE, &writing->body);
    }
    snapshot_unref(TAKE(writing->snapshot));
    gathering_release(&metrics->gathering);
    metrics->has_events |= writing->result == 0;
    if (!metrics->reloaded)
        engine_release_removed(metrics->daemon->engine);
    serve_next(metrics);
}

static void begin_writing(struct metrics *metrics)
{
    const struct settings *settings = settings_of(metrics);
    metrics->table.options = (struct series_options){
        {settings->max_cgroups, settings->max_sums, settings->max_sums, settings->max_sums},
        settings->keep_ns,
        settings->keep_lasting_ns};
    struct writing *writing = &metrics->writing;
    *writing = (struct writing){
        .request = metrics->n_requests > 0 ? take_request(metrics) : NULL,
        .options = {has_style(settings, "perfd"), has_style(settings, "cadvisor"), settings->context[0]}};
    metrics->has_events &= !metrics->reloaded;
    metrics->reloaded = false;
    writing->result = take_snapshot(metrics, &writing->snapshot);
    if (writing->result == 0)
        names_get_all(metrics->daemon->names, writing->snapshot);
    engine_hold_removed(metrics->daemon->engine);
    metrics->work = (struct work){write_body, on_written, metrics};
    workers_submit(metrics->daemon->workers, &metrics->work);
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

static void on_gathered(void *context)
{
    struct metrics *metrics = context;
    metrics->n_gathered = metrics->n_requests;
    begin_writing(metrics);
}

static int begin_gathering(struct metrics *metrics)
{
    struct gathering *gathering = &metrics->gathering;
    int r = take_snapshot(metrics, &gathering->snapshot);
    if (r < 0 || !(gathering->contexts = calloc(gathering->snapshot->n_rows, sizeof *gathering->contexts))) {
        gathering_release(gathering);
        return r ?: -ENOMEM;
    }
    for (char **kind = settings_of(metrics)->context; *kind; kind++)
        gathering->kinds |= context_kind_bit(*kind);
    gathering->controllers = metrics->daemon->controllers;
    metrics->work = (struct work){gather, on_gathered, metrics};
    workers_submit(metrics->daemon->workers, &metrics->work);
    return 0;
}

/* No work may be under way. */
static void serve_next(struct metrics *metrics)
{
    while ((metrics->busy = metrics->n_requests > 0 || metrics->reloaded)) {
        if (metrics->n_requests == 0 || metrics->n_gathered > 0 || !settings_of(metrics)->context[0]) {
            begin_writing(metrics);
            return;
        }
        int r = begin_gathering(metrics);
        if (r == 0)
            return;
        http_fail(take_request(metrics), 500, "cannot read the controllers: %s", strerror(-r));
    }
}

static void on_scrape(struct http_request *request, void *context)
{
    struct metrics *metrics = context;
    if (array_reserve(&metrics->requests, &metrics->capacity, metrics->n_requests + 1, sizeof request) < 0) {
        http_fail(request, 500, "out of memory");
        return;
    }
    metrics->requests[metrics->n_requests++] = request;
    if (!metrics->busy)
        serve_next(metrics);
}

static void on_forgotten(void *context, struct cgroup_identity *cgroup, struct cgroup_identity *parent,
                         const uint64_t *self, const uint64_t *departed, size_t n_events, bool hidden)
{
    struct metrics *metrics = context;
    names_get(metrics->daemon->names, cgroup);
    if (metrics->has_events)
        series_forget(&metrics->table, cgroup, parent->id, self, departed, hidden, clock_ns(CLOCK_MONOTONIC));
}

/* Also when perfd stops before the reload has reached this feature. */
static void on_changing(void *context)
{
    ((struct metrics *)context)->reloaded = true;
}

static int activate(struct metrics *metrics)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    int r = engine_snapshot(metrics->daemon->engine, ENGINE_SHARED_AGE_NS, &snapshot);
    if (r < 0)
        return r;
    AUTO(buffer_release) struct buffer image = {0};
    metrics->stored = stash_open(metrics->daemon, STORED_NAME, &image);
    r = image.size > 0 ? image_read(&metrics->table, snapshot, image.data, image.size) : 0;
    if (r < 0)
        log_warning("cannot take over the last process's metrics (%s); some counters will reset",
                    strerror(-r));
    metrics->observer =
        (struct engine_observer){.changing = on_changing, .forgotten = on_forgotten, .context = metrics};
    engine_observe(metrics->daemon->engine, &metrics->observer);
    metrics->active = true;
    return 0;
}

/* The table must have the new events before the engine next forgets a cgroup. */
static int metrics_reload(struct daemon *daemon, struct reason *reason)
{
    struct metrics *metrics = daemon->metrics;
    if (!metrics->active && !http_is_listening(daemon->http))
        return 0;
    int r = metrics->active ? 0 : activate(metrics);
    if (r < 0)
        return reason_set(reason, r, "cannot set up the metrics: %m");
    metrics->reloaded = true;
    engine_hold_removed(daemon->engine);
    if (!metrics->busy)
        serve_next(metrics);
    return 0;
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
    free(metrics->requests);
    free(metrics);
}

const struct feature metrics_feature = {&section, metrics_start, metrics_reload, .stop = metrics_stop};
