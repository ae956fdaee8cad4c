#include "daemon/counts/query.h"

#include <inttypes.h>

#include "daemon/daemon.h"
#include "daemon/engine/engine.h"
#include "daemon/names/names.h"
#include "lib/base/clock.h"
#include "lib/counts/json.h"
#include "lib/varlink/members.h"

#define FLUSH_BYTES (96 * 1024)

/* Leaves room below 1 MiB for the end of a reply. */
#define REPLY_BYTES ((1 << 20) - 256)

#define INTERVAL_MS 1000
#define INTERVAL_MIN_MS 10
#define INTERVAL_MAX_MS 86400000

struct query {
    struct daemon *daemon;
    struct call *call;
    struct names_filter *filter;
    struct json_object *events; /* the call's */
    bool with_names, changed_only;

    struct snapshot *snapshot, *previous;
    struct counts_json json;
    struct buffer forgotten; /* the member, ready to send */
    size_t next_row, next_previous;
    bool sends_all;
    uint64_t names_generation;

    /* The reply that is being written covers the rows up to `end_row`. */
    bool replying, empty;
    size_t end_row;

    struct event *timer; /* NULL for GetCounts */
    bool overdue;
};

uint64_t query_max_age_ns(const struct call *call)
{
    return call_peer(call)->uid == 0 ? 0 : ENGINE_SHARED_AGE_NS;
}

static void query_free(struct query *query)
{
    if (query->timer)
        event_free(query->timer);
    names_filter_free(query->filter);
    snapshot_unref(query->snapshot);
    snapshot_unref(query->previous);
    counts_json_release(&query->json);
    buffer_release(&query->forgotten);
    free(query);
}

static bool is_listed(const struct query *query, const struct snapshot_row *row)
{
    return !row->hidden && names_match(query->daemon->names, query->filter, row->cgroup);
}

/* Rows keep their order from one snapshot to the next, and new ones come last. */
static const struct snapshot_row *find_from(const struct snapshot *snapshot, size_t *next, uint64_t id)
{
    while (*next < snapshot->n_rows && snapshot->rows[*next].cgroup->id != id)
        ++*next;
    return *next < snapshot->n_rows ? &snapshot->rows[*next] : NULL;
}

static bool has_changed(const struct query *query, const struct snapshot_row *row, size_t *next_previous)
{
    if (query->sends_all)
        return true;
    const struct snapshot_row *old = find_from(query->previous, next_previous, row->cgroup->id);
    size_t size = query->snapshot->width * sizeof *row->total;
    return !old || old->cgroup != row->cgroup || old->hidden || old->removed_ns != row->removed_ns ||
           memcmp(old->total, row->total, size) != 0 || memcmp(old->departed, row->departed, size) != 0;
}

static void add_forgotten(const struct query *query, struct buffer *out)
{
    const struct snapshot *now = query->snapshot, *previous = query->previous;
    const char *separator = "";
    buffer_add_text(out, ",\"forgotten\":[");
    for (size_t old = 0, row = 0; old < previous->n_rows; old++) {
        bool stays = row < now->n_rows && now->rows[row].cgroup->id == previous->rows[old].cgroup->id;
        if ((!stays || now->rows[row].hidden) && is_listed(query, &previous->rows[old])) {
            buffer_add_text(out, separator);
            buffer_add_decimal(out, previous->rows[old].cgroup->id);
            separator = ",";
        }
        row += stays;
    }
    buffer_add_char(out, ']');
}

/* A reply has to say at its start whether another follows, so its rows are chosen by their greatest size. */
static size_t find_end_row(const struct query *query)
{
    const struct snapshot *snapshot = query->snapshot;
    if (!call_wants_more(query->call))
        return snapshot->n_rows;
    size_t bytes = snapshot->n_events * 4 * sizeof *snapshot->events, end = query->next_row;
    size_t next_previous = query->next_previous;
    bytes += query->next_row == 0 ? query->forgotten.size : 0;
    for (bool any = false; end < snapshot->n_rows; end++) {
        const struct snapshot_row *row = &snapshot->rows[end];
        if (!has_changed(query, row, &next_previous) || !is_listed(query, row))
            continue;
        bytes += counts_json_row_bound(&query->json, row);
        bytes += query->with_names ? names_get(query->daemon->names, row->cgroup)->json_size : 0;
        if (bytes > REPLY_BYTES && any)
            break;
        any = true;
    }
    return end;
}

/* "cgroups" comes last, so that a client can join replies without parsing them. */
static void begin_reply(struct query *query)
{
    const struct snapshot *snapshot = query->snapshot;
    query->end_row = find_end_row(query);
    bool complete = query->end_row == snapshot->n_rows;
    struct buffer *out =
        call_begin_reply(query->call, complete && !query->timer ? REPLY_LAST : REPLY_CONTINUES);
    buffer_printf(
        out, "{\"timeNs\":%" PRIu64 ",\"monotonicNs\":%" PRIu64 ",\"epoch\":%" PRIu64 ",\"staleNs\":%" PRIu64,
        snapshot->time_ns, snapshot->monotonic_ns, snapshot->epoch, snapshot->stale_ns);
    if (query->timer)
        buffer_add_text(out, complete ? ",\"complete\":true" : ",\"complete\":false");
    if (query->previous && query->next_row == 0)
        buffer_add(out, query->forgotten.data, query->forgotten.size);
    buffer_add_text(out, ",\"events\":");
    counts_json_add_events(&query->json, out);
    buffer_add_text(out, ",\"cgroups\":[");
    query->replying = query->empty = true;
}

static void add_row(struct query *query, const struct snapshot_row *row, struct buffer *out)
{
    if (!has_changed(query, row, &query->next_previous) || !is_listed(query, row))
        return;
    if (!query->empty)
        buffer_add_char(out, ',');
    query->empty = false;
    counts_json_add_row(&query->json, row, out);
    if (query->with_names) {
        const struct cgroup_names *names = names_get(query->daemon->names, row->cgroup);
        buffer_add(out, names->json, names->json_size);
    }
    buffer_add_char(out, '}');
}

/* Returns whether the reply is whole. If not, the client has to read some first. */
static bool write_reply(struct query *query)
{
    if (!query->replying)
        begin_reply(query);
    struct buffer *out = call_output(query->call);
    size_t start = out->size;
    while (query->next_row < query->end_row) {
        if (out->size - start >= FLUSH_BYTES) {
            if (!call_flush(query->call))
                return false;
            start = out->size;
        }
        add_row(query, &query->snapshot->rows[query->next_row++], out);
    }
    buffer_add_text(out, "]}");
    query->replying = false;
    call_end_reply(query->call);
    return true;
}

static int choose_events(const struct query *query, uint64_t *chosen, struct reason *reason)
{
    size_t n_wanted = list_length(query->events);
    *chosen = n_wanted ? 0 : UINT64_MAX;
    for (size_t i = 0; i < n_wanted; i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(query->events, i));
        int index = snapshot_find_event(query->snapshot, name);
        if (index >= 0) {
            *chosen |= UINT64_C(1) << index;
            continue;
        }
        reason_format(reason, 0, "the event \"%.100s\" is not counted; these are:", name);
        for (size_t e = 0; e < query->snapshot->n_events; e++)
            reason_format(reason, 0, "%s %s", reason->text, query->snapshot->events[e].name);
        return -ENOENT;
    }
    return 0;
}

static bool has_same_events(const struct snapshot *a, const struct snapshot *b)
{
    bool same = a->n_events == b->n_events && a->width == b->width;
    for (size_t e = 0; same && e < a->n_events; e++)
        same = a->events[e].generation == b->events[e].generation &&
               a->events[e].measured == b->events[e].measured;
    return same;
}

static int take_snapshot(struct query *query, struct reason *reason)
{
    uint64_t chosen;
    int r = engine_snapshot(query->daemon->engine, query_max_age_ns(query->call), &query->snapshot);
    if (r < 0)
        return reason_set(reason, r, "cannot read the counts: %m");
    if ((r = choose_events(query, &chosen, reason)) < 0)
        return r;
    query->forgotten.size = 0;
    if (query->previous)
        add_forgotten(query, &query->forgotten);
    if (query->forgotten.failed || counts_json_init(&query->json, query->snapshot, chosen) < 0)
        return reason_set(reason, -ENOMEM, "%m");

    uint64_t generation = query->filter || query->with_names ? names_generation(query->daemon->names) : 0;
    query->sends_all = !query->previous || generation != query->names_generation ||
                       !has_same_events(query->previous, query->snapshot);
    query->names_generation = generation;
    query->next_row = query->next_previous = 0;
    call_set_held_bytes(query->call, snapshot_bytes(query->snapshot) * (query->previous ? 2 : 1));
    return 0;
}

static void finish_interval(struct query *query)
{
    snapshot_unref(TAKE(query->previous));
    if (query->changed_only)
        query->previous = TAKE(query->snapshot);
    snapshot_unref(TAKE(query->snapshot));
    call_set_held_bytes(query->call, query->previous ? snapshot_bytes(query->previous) : 0);
}

/* A watcher that falls behind skips intervals: counts are cumulative, so it loses nothing. */
static void go_on(void *context)
{
    struct query *query = context;
    struct reason reason;
    if (!query->snapshot) {
        if (!query->overdue || !call_flush(query->call))
            return;
        query->overdue = false;
        int r = take_snapshot(query, &reason);
        if (r < 0) {
            call_fail(query->call, r, "%s", reason.text);
            query_free(query);
            return;
        }
    }
    while (write_reply(query)) {
        if (query->next_row < query->snapshot->n_rows) {
            if (!call_flush(query->call))
                return;
        } else if (query->timer) {
            finish_interval(query);
            return;
        } else {
            query_free(query);
            return;
        }
    }
}

static void on_timer(int fd, short what, void *context)
{
    struct query *query = context;
    query->overdue = !query->snapshot;
    if (query->overdue)
        call_await_turn(query->call);
}

static void on_cancelled(void *context)
{
    query_free(context);
}

/* `interval_ms` is 0 for one snapshot. */
static void start(struct daemon *daemon, struct call *call, struct json_object *parameters,
                  uint64_t interval_ms)
{
    struct query *query = calloc(1, sizeof *query);
    if (!query) {
        call_fail(call, -ENOMEM, "%m");
        return;
    }
    query->daemon = daemon;
    query->call = call;
    query->events = json_object_object_get(parameters, "events");
    query->with_names = member_flag(parameters, "names");
    query->changed_only = member_flag(parameters, "changedOnly");
    query->overdue = true;

    struct reason reason;
    struct timeval interval = clock_timeval(interval_ms * NS_PER_MS);
    int r = names_filter_new(parameters, &query->filter, &reason);
    if (r >= 0 && interval_ms &&
        (!(query->timer = event_new(daemon->base, -1, EV_PERSIST, on_timer, query)) ||
         event_add(query->timer, &interval) < 0))
        r = reason_set(&reason, -ENOMEM, "%m");
    if (r < 0) {
        call_fail(call, r, "%s", reason.text);
        query_free(query);
        return;
    }
    call_set_hooks(call, &(struct call_hooks){.cancelled = on_cancelled, .drained = go_on, .context = query});
    go_on(query);
}

void query_get_counts(struct call *call, struct json_object *parameters, void *context)
{
    start(context, call, parameters, 0);
}

void query_watch_counts(struct call *call, struct json_object *parameters, void *context)
{
    struct json_object *given = json_object_object_get(parameters, "intervalMs");
    int64_t interval_ms = given ? json_object_get_int64(given) : INTERVAL_MS;
    if (!call_wants_more(call))
        call_error(call, "org.varlink.service.ExpectedMore", NULL);
    else if (interval_ms < INTERVAL_MIN_MS || interval_ms > INTERVAL_MAX_MS)
        call_fail(call, -ERANGE, "intervalMs must be from %d to %d", INTERVAL_MIN_MS, INTERVAL_MAX_MS);
    else
        start(context, call, parameters, MAX((uint64_t)interval_ms, query_max_age_ns(call) / NS_PER_MS));
}
