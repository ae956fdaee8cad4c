/* The history feature: writes a census at each interval and makes reports, one at a time, off the loop. */

#include <malloc.h>

#include "daemon/counts/query.h"
#include "daemon/daemon.h"
#include "daemon/history/collector.h"
#include "daemon/history/request.h"
#include "daemon/log.h"
#include "daemon/settings.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/history/store.h"

#define FIRST_WRITE_NS NS_PER_S
#define CROWDED_PAUSE_NS NS_PER_S
#define TIMER_MARGIN_NS (10 * NS_PER_MS) /* the loop's clock is coarse, and a write must not come early */

struct history_settings {
    bool enabled;
    uint64_t interval_ns;
    struct rollup_limits limits;
};

static const struct config_key keys[] = {
    {"Enabled", CONFIG_BOOLEAN, offsetof(struct history_settings, enabled), "yes",
     "Whether to keep what each cgroup has used in the state folder, for perfctl report."},
    {"Interval", CONFIG_DURATION, offsetof(struct history_settings, interval_ns), "1min",
     "How often the history is written. It is the finest resolution of a report, and the most that a power "
     "failure can lose.",
     100 * NS_PER_MS, 900 * NS_PER_S},
    {"MaxAge", CONFIG_DURATION, offsetof(struct history_settings, limits.max_age_ns), "400d",
     "How long the history is kept. On the way, it is rolled up into quarters of an hour, hours and days.",
     NS_PER_S},
    {"MaxSize", CONFIG_SIZE, offsetof(struct history_settings, limits.max_bytes), "256M",
     "The largest size of the history file. To stay below it, perfd rolls up sooner, and merges old removed "
     "cgroups by slice and namespace. Only then does it drop the oldest data.",
     256 << 10},
    {0},
};

static const struct config_section section = {"History", sizeof(struct history_settings), keys};

/* The worker's while it runs. */
struct task {
    struct work work;
    struct store *store;
    struct snapshot *snapshot;
    struct census census;
    struct rollup_limits limits;
    struct report_request *request; /* NULL for a write */
    int result;
    struct reason reason;
};

struct history {
    struct daemon *daemon;
    struct history_settings settings;
    struct engine_observer observer;
    struct collector collector;
    struct event *timer;

    struct task task;
    bool busy, write_wanted;
    bool due;                        /* the timer wants the write */
    struct snapshot *last_of_events; /* taken before the events changed, and yet to be written */
    struct report_queue requests;

    struct store_health health;
    struct reason problem; /* empty unless the last write failed */
    uint64_t attempted_ns, writes, failed_writes;
};

static void start_next(struct history *history);

static void run_task(void *context)
{
    struct task *task = &((struct history *)context)->task;
    struct report_request *request = task->request;
    if (collector_complete(task->snapshot, &task->census) < 0)
        task->result = reason_set(&task->reason, -ENOMEM, "cannot read the counts: %m");
    else if (request)
        task->result = store_report(task->store, &task->census, &request->query, request->filter,
                                    &request->report, &task->reason);
    else
        task->result = store_write(task->store, &task->census, &task->limits, &task->reason);
    census_release(&task->census);
    malloc_trim(0);
}

static void finish_write(struct history *history, int r, const struct reason *reason)
{
    if (r < 0) {
        if (strcmp(history->problem.text, reason->text) != 0)
            log_event(LOG_ERR, "history-failed", "%s; counting goes on, and the history will catch up",
                      reason->text);
        history->problem = *reason;
        history->failed_writes++;
        return;
    }
    if (history->problem.text[0])
        log_event(LOG_INFO, "history-resumed", "the history is being written again");
    history->problem.text[0] = '\0';
    history->writes++;
    collector_written(&history->collector);
}

static void finish_task(struct history *history)
{
    struct task *task = &history->task;
    struct report_request *request = TAKE(task->request);
    if (!request) {
        finish_write(history, task->result, &task->reason);
    } else if (request->call && task->result == 0) {
        report_request_reply(request);
    } else {
        if (request->call)
            call_fail(request->call, task->result, "%s", task->reason.text);
        report_request_free(request);
    }
}

static void on_task_done(void *context)
{
    struct history *history = context;
    const struct store_health *health = store_health(history->task.store);
    if (health->damaged_files > history->health.damaged_files)
        log_event(LOG_ERR, "history-damaged", "%s", health->last_damage.text);
    if (health->dropped_periods > 0 && history->health.dropped_periods == 0)
        log_warning("the oldest history is being dropped for want of room: raise MaxSize");
    history->health = *health;
    history->busy = false;
    snapshot_unref(TAKE(history->task.snapshot));
    finish_task(history);
    start_next(history);
}

static int take_census(struct history *history)
{
    struct task *task = &history->task;
    AUTO(snapshot_unrefp) struct snapshot *snapshot = TAKE(history->last_of_events);
    /* Forgetting a cgroup makes the engine take a new snapshot, so no record is newer than that. */
    uint64_t max_age_ns = task->request ? query_max_age_ns(task->request->call) : 0;
    int r = 0;
    if (snapshot)
        collector_reset(&history->collector, snapshot);
    else
        r = engine_snapshot(history->daemon->engine, max_age_ns, &snapshot);
    if (r < 0)
        return reason_set(&task->reason, r, "cannot read the counts: %m");
    collector_begin(&history->collector, snapshot, &task->census);
    task->snapshot = TAKE(snapshot);

    /* A timely write is dated at the round time that it was due, so that a day's report ends at midnight. */
    uint64_t late_ns = task->census.time_ns % history->settings.interval_ns;
    if (history->due && late_ns < MIN(NS_PER_S, history->settings.interval_ns / 4))
        task->census.time_ns -= late_ns;
    history->due = false;
    return 0;
}

static void start_next(struct history *history)
{
    struct task *task = &history->task;
    while (!history->busy) {
        if (history->last_of_events || history->write_wanted) {
            history->write_wanted &= history->last_of_events != NULL;
            history->attempted_ns = clock_ns(CLOCK_MONOTONIC);
        } else if ((task->request = TAILQ_FIRST(&history->requests))) {
            TAILQ_REMOVE(&history->requests, task->request, link);
            task->request->queue = NULL;
        } else {
            return;
        }
        task->limits = history->settings.limits;
        task->result = take_census(history);
        history->busy = task->result == 0;
        if (history->busy)
            workers_submit(history->daemon->workers, &task->work);
        else
            finish_task(history);
    }
}

static void write_soon(struct history *history)
{
    history->write_wanted = true;
    start_next(history);
}

static void set_timer(struct history *history, uint64_t latest_ns)
{
    uint64_t interval_ns = history->settings.interval_ns;
    struct timeval delay =
        clock_timeval(MIN(interval_ns - clock_ns(CLOCK_REALTIME) % interval_ns + TIMER_MARGIN_NS, latest_ns));
    event_add(history->timer, &delay);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct history *history = context;
    history->due = true;
    write_soon(history);
    set_timer(history, UINT64_MAX);
}

static void on_crowded(void *context)
{
    struct history *history = context;
    if (!history->problem.text[0] && clock_ns(CLOCK_MONOTONIC) - history->attempted_ns > CROWDED_PAUSE_NS)
        write_soon(history);
}

static void on_changing(void *context)
{
    struct history *history = context;
    if (!history->busy)
        write_soon(history);
    else if (!history->last_of_events)
        engine_snapshot(history->daemon->engine, 0, &history->last_of_events);
}

static void on_forgotten(void *context, struct cgroup_identity *cgroup, struct cgroup_identity *parent,
                         const uint64_t *self, const uint64_t *departed, size_t n_events, bool hidden)
{
    struct history *history = context;
    collector_add_forgotten(&history->collector, cgroup, parent, self, departed, n_events, hidden);
}

static void on_client_left(void *context)
{
    struct report_request *request = context;
    request->call = NULL;
    if (request->queue) {
        TAILQ_REMOVE(request->queue, request, link);
        report_request_free(request);
    }
}

static void get_report(struct call *call, struct json_object *parameters, void *context)
{
    struct history *history = context;
    if (!history->settings.enabled) {
        call_fail(call, -EOPNOTSUPP, "the history is off: set Enabled=yes under [History], and reload");
        return;
    }
    struct report_request *request = report_request_new(call, parameters);
    if (!request)
        return;
    call_set_hooks(call, &(struct call_hooks){.cancelled = on_client_left, .context = request});
    request->queue = &history->requests;
    if (call_is_admin(call))
        TAILQ_INSERT_HEAD(&history->requests, request, link);
    else
        TAILQ_INSERT_TAIL(&history->requests, request, link);
    start_next(history);
}

static void switch_off(struct history *history)
{
    if (!history->settings.enabled)
        return;
    history->settings.enabled = false;
    engine_unobserve(&history->observer);
    event_del(history->timer);
    write_soon(history);
}

static int configure(struct daemon *daemon, struct reason *reason)
{
    struct history *history = daemon->history;
    const struct history_settings *settings = config_get(daemon->config, &section);
    if (!settings->enabled) {
        switch_off(history);
        return 0;
    }
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    int r = engine_snapshot(daemon->engine, UINT64_MAX, &snapshot);
    if (r < 0)
        return reason_set(reason, r, "cannot read the counts: %m");
    collector_follow_events(&history->collector, snapshot);
    if (!history->settings.enabled)
        engine_observe(daemon->engine, &history->observer);
    history->settings = *settings;
    set_timer(history, FIRST_WRITE_NS);
    return 0;
}

static int start(struct daemon *daemon, struct reason *reason)
{
    static const struct method methods[] = {{"GetReport", get_report}, {0}};
    static const struct interface interface = {"io.perfd.History", report_description, methods};
    const struct daemon_settings *settings = config_get(daemon->config, &daemon_section);
    struct history *history = daemon->history = malloc(sizeof *history);
    if (!history)
        return reason_set(reason, -ENOMEM, "%m");
    *history = (struct history){
        .daemon = daemon,
        .observer = {.crowded = on_crowded,
                     .changing = on_changing,
                     .forgotten = on_forgotten,
                     .context = history},
        .collector.names = daemon->names,
        .timer = evtimer_new(daemon->base, on_timer, history),
        .task = {.work = {run_task, on_task_done, history}, .store = store_new(settings->state_directory)},
        .requests = TAILQ_HEAD_INITIALIZER(history->requests),
    };
    int r = history->timer && history->task.store ? server_add_interface(daemon->server, &interface, history)
                                                  : -ENOMEM;
    return r < 0 ? reason_set(reason, r, "cannot start the history: %m") : configure(daemon, reason);
}

static void add_status(struct daemon *daemon, struct json_object *features)
{
    const struct history *history = daemon->history;
    struct json_object *status = json_object_new_object();
    if (!status || json_object_object_add(features, "history", status) < 0) {
        json_object_put(status);
        return;
    }
    json_object_object_add(status, "enabled", json_object_new_boolean(history->settings.enabled));
    if (!history->settings.enabled)
        return;
    json_object_object_add(status, "writes", json_object_new_uint64(history->writes));
    json_object_object_add(status, "failedWrites", json_object_new_uint64(history->failed_writes));
    json_object_object_add(status, "fileBytes", json_object_new_uint64(history->health.file_bytes));
    json_object_object_add(status, "droppedPeriods", json_object_new_uint64(history->health.dropped_periods));

    const char *problem = history->problem.text[0] ? history->problem.text : history->health.last_damage.text;
    AUTO(buffer_release) struct buffer text = {0};
    text_from_bytes(&text, problem, strlen(problem));
    if (*problem && buffer_string(&text))
        json_object_object_add(status, "problem", json_object_new_string(text.data));
}

static void stop(struct daemon *daemon)
{
    AUTO(freep) struct history *history = TAKE(daemon->history);
    if (!history)
        return;
    switch_off(history);
    workers_drain(daemon->workers);
    if (history->timer)
        event_free(history->timer);
    collector_release(&history->collector);
    store_free(history->task.store);
}

const struct feature history_feature = {&section, start, configure, add_status, stop};
