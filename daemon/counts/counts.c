#include "daemon/counts/counts.h"

#include "daemon/counts/query.h"
#include "daemon/counts/settings.h"
#include "daemon/counts/status.h"
#include "daemon/log.h"
#include "daemon/service/service.h"
#include "lib/base/clock.h"
#include "lib/counts/json.h"
#include "lib/names/filter.h"

struct counts {
    uint64_t started_ns;
    bool pausing;
    struct call *pauser; /* NULL if the caller has left */
};

static void get_status(struct call *call, struct json_object *parameters, void *context)
{
    struct daemon *daemon = context;
    status_reply(daemon, call, daemon->counts->started_ns);
}

static void on_paused(void *context, int r, const struct reason *reason)
{
    struct counts *counts = context;
    struct call *call = TAKE(counts->pauser);
    counts->pausing = false;
    if (call && r < 0)
        call_fail(call, r, "%s", reason->text);
    else if (call)
        call_reply(call, REPLY_LAST, NULL);
}

static void on_pauser_left(void *context)
{
    struct counts *counts = context;
    counts->pauser = NULL;
}

#define BUSY "another reload, pause or resume is under way: try again"

static void set_paused(struct daemon *daemon, struct call *call, bool paused)
{
    struct counts *counts = daemon->counts;
    int r = counts->pausing ? -EBUSY : engine_set_paused(daemon->engine, paused, on_paused, counts);
    if (r < 0) {
        call_fail(call, r, BUSY);
        return;
    }
    counts->pausing = true;
    counts->pauser = call;
    call_set_hooks(call, &(struct call_hooks){.cancelled = on_pauser_left, .context = counts});
    log_info("%s the hardware counters for uid %u", paused ? "releasing" : "taking", call_peer(call)->uid);
}

static void pause_counting(struct call *call, struct json_object *parameters, void *context)
{
    set_paused(context, call, true);
}

static void resume_counting(struct call *call, struct json_object *parameters, void *context)
{
    set_paused(context, call, false);
}

#define QUERY_IDL "  " NAMES_FILTER_IDL ",\n  events: ?[]string, names: ?bool"
#define SNAPSHOT_IDL                                                                                         \
    "  timeNs: int, monotonicNs: int, epoch: int, staleNs: int, events: []Event, cgroups: []Cgroup"

/* clang-format off */
static const char description[] =
    "# Counts of perf events for every cgroup.\n"
    "interface io.perfd\n\n"
    COUNTS_JSON_EVENT_IDL
    "\n# A removed cgroup has id 0 and its formerId. An event that was not measured is left out.\n"
    "type Cgroup (\n  " COUNTS_JSON_ROW_IDL ",\n  " NAMES_IDL "\n)\n"
    "\n# One snapshot. With `more`, it comes in replies of at most 1 MiB.\n"
    "method GetCounts(\n" QUERY_IDL "\n) -> (\n" SNAPSHOT_IDL "\n)\n"
    "\n# A snapshot at each interval, whose last reply is `complete`. Needs `more`.\n"
    "method WatchCounts(\n" QUERY_IDL ", intervalMs: ?int, changedOnly: ?bool\n) -> (\n"
    SNAPSHOT_IDL ",\n  complete: bool, forgotten: ?[]int\n)\n"
    "\n# The daemon's health and its own cost.\n"
    STATUS_IDL
    "\n# Releases the hardware counters for other tools. For administrators.\n"
    "method Pause() -> ()\n"
    "\n# Takes the hardware counters again. For administrators.\n"
    "method Resume() -> ()\n"
    "\n# Any failure that a person is to read.\n"
    "error Failed (message: string, errno: int)\n";
/* clang-format on */

static const struct method methods[] = {
    {"GetCounts", query_get_counts},
    {"WatchCounts", query_watch_counts},
    {"GetStatus", get_status},
    {"Pause", pause_counting, .admin = true},
    {"Resume", resume_counting, .admin = true},
    {0},
};

static const struct interface interface = {"io.perfd", description, methods};

int counts_check(const struct config *config, struct reason *reason)
{
    struct engine_options options;
    AUTO(freep) char *events = NULL;
    int r = counting_options(config, &options, &events, reason);
    return r < 0 ? r : engine_check(&options, reason);
}

int counts_reconfigure(struct daemon *daemon, const struct config *config, engine_done_fn *done,
                       void *context, struct reason *reason)
{
    struct engine_options options;
    AUTO(freep) char *events = NULL;
    int r = counting_options(config, &options, &events, reason);
    if (r < 0)
        return r;
    r = engine_configure(daemon->engine, &options, done, context);
    if (r == -EXDEV)
        return reason_set(reason, r, "a change of Hierarchy or MaxCgroups needs a restart");
    if (r == -EBUSY)
        return reason_set(reason, r, BUSY);
    return r < 0 ? reason_set(reason, r, "cannot change the events: %m") : 0;
}

struct outcome {
    int result;
    struct reason *reason;
};

static void on_started(void *context, int r, const struct reason *reason)
{
    struct outcome *outcome = context;
    outcome->result = r;
    if (r < 0)
        *outcome->reason = *reason;
}

static void log_what_is_missing(struct engine *engine)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    if (engine_snapshot(engine, 0, &snapshot) < 0)
        return;
    for (const struct snapshot_event *event = snapshot->events; event < snapshot->events + snapshot->n_events;
         event++)
        if (event->status == EVENT_UNSUPPORTED)
            log_info("not counting %s: %s", event->name, event->reason);
}

static int start(struct daemon *daemon, struct reason *reason)
{
    if (!(daemon->counts = calloc(1, sizeof *daemon->counts)))
        return -ENOMEM;
    daemon->counts->started_ns = clock_ns(CLOCK_MONOTONIC);

    struct engine_options options;
    AUTO(freep) char *events = NULL;
    struct outcome outcome = {.reason = reason};
    int r = counting_options(daemon->config, &options, &events, reason);
    r = r
            ?: engine_new(daemon->base, daemon->workers, &options, service_store(daemon->service), on_started,
                          &outcome, &daemon->engine);
    if (r < 0)
        return r;
    workers_drain(daemon->workers);
    if (outcome.result < 0)
        return outcome.result;
    log_what_is_missing(daemon->engine);
    return server_add_interface(daemon->server, &interface, daemon);
}

static void stop(struct daemon *daemon)
{
    engine_free(TAKE(daemon->engine));
    free(TAKE(daemon->counts));
}

const struct feature counts_feature = {.settings = &counting_section, .start = start, .stop = stop};
