#include "lib/history/deltas.h"

#include "lib/base/clock.h"
#include "lib/history/tally.h"

/* The two clocks may disagree by this much before it counts as a step. */
#define CLOCK_SLACK_NS (2 * NS_PER_S)

/* Until the end, deltas->counts holds what is already accounted for. */
struct comparison {
    struct db *db;
    const struct census *census;
    struct deltas *deltas;
    int events[SNAPSHOT_EVENTS_MAX + 1]; /* from a stored position to the census's event, or -1 */
    bool same_events;
    size_t root;
};

static uint64_t *counts_of(const struct comparison *comparison, size_t cgroup)
{
    return comparison->deltas->counts + cgroup * comparison->census->n_events;
}

static uint64_t growth(uint64_t before, uint64_t now)
{
    return now > before ? now - before : 0;
}

/* After a step of the clock, a period still has its true length, and ends at the new time. */
static void place_in_time(struct db *db, const struct census *census, struct deltas *deltas)
{
    sqlite3_stmt *state = db_query(db, "SELECT epoch, monotonic_ns, end_ns FROM state", "");
    if (!db_row(db, state)) {
        db_check(db, -EUCLEAN);
        return;
    }
    uint64_t now = census->time_ns, last_end = db_number(state, 2);
    deltas->continued = db_number(state, 0) == census->epoch;
    deltas->elapsed_ns = deltas->continued ? growth(db_number(state, 1), census->monotonic_ns)
                                           : MIN(growth(census->epoch, now), census->monotonic_ns);
    deltas->start_ns = growth(deltas->elapsed_ns, now);
    if (deltas->continued &&
        MAX(last_end, deltas->start_ns) - MIN(last_end, deltas->start_ns) < CLOCK_SLACK_NS)
        deltas->start_ns = last_end;
    deltas->end_ns = MAX(now, deltas->start_ns + 1);
}

static void compare_event(struct comparison *comparison, size_t e)
{
    const struct snapshot_event *event = &comparison->census->events[e];
    struct deltas *deltas = comparison->deltas;
    uint64_t host = 0, enabled_ns = 0, running_ns = 0, position = 0;
    sqlite3_stmt *stored = db_query(comparison->db,
                                    "SELECT position, host, enabled_ns, running_ns FROM events"
                                    " WHERE name = ? AND generation = ? AND position BETWEEN 1 AND ?",
                                    "tii", event->name, event->generation, (uint64_t)SNAPSHOT_EVENTS_MAX);
    if (deltas->continued && db_row(comparison->db, stored)) {
        position = db_number(stored, 0);
        comparison->events[position] = (int)e;
        host = db_number(stored, 1);
        enabled_ns = db_number(stored, 2);
        running_ns = db_number(stored, 3);
    }
    comparison->same_events &= position == e + 1;
    if (!event->measured)
        return;

    enabled_ns = growth(enabled_ns, event->enabled_ns);
    running_ns = growth(running_ns, event->running_ns);
    deltas->host[e] = event->host_wide ? growth(host, event->host) : 0;
    deltas->measured_ns[e] = deltas->end_ns - deltas->start_ns;
    if (running_ns < enabled_ns)
        deltas->measured_ns[e] =
            (uint64_t)((double)deltas->measured_ns[e] * (double)running_ns / (double)enabled_ns);
    else if (enabled_ns == 0 && event->status == EVENT_PAUSED)
        deltas->measured_ns[e] = 0;
}

static void add_stored(struct comparison *comparison, size_t cgroup, struct buffer bytes)
{
    struct tally_reader reader = tally_read(bytes.data, bytes.size);
    while (tally_next(&reader) && !(reader.damaged = reader.cell.key > SNAPSHOT_EVENTS_MAX))
        if (comparison->events[reader.cell.key] >= 0)
            counts_of(comparison, cgroup)[comparison->events[reader.cell.key]] += reader.cell.count;
    if (reader.damaged)
        db_check(comparison->db, -EUCLEAN);
}

static void load_baselines(struct comparison *comparison)
{
    const struct census *census = comparison->census;
    struct deltas *deltas = comparison->deltas;
    struct db *db = comparison->db;
    sqlite3_stmt *row = db_query(db, "SELECT cgroup, parent, series, names_crc, counts FROM baselines", "");
    while (db_row(db, row)) {
        ssize_t i = census_find(census, db_number(row, 0));
        if (i >= 0) {
            add_stored(comparison, (size_t)i, db_bytes(row, 4));
            bool same = !memcmp(counts_of(comparison, i), census_counts(census, i),
                                census->n_events * sizeof(uint64_t));
            deltas->baselines[i] = (struct baseline){db_number(row, 2), db_number(row, 3), true,
                                                     same && comparison->same_events};
            continue;
        }
        db_check(db, array_reserve(&deltas->vanished, &deltas->vanished_capacity, deltas->n_vanished + 1,
                                   sizeof *deltas->vanished));
        if (!db->error)
            deltas->vanished[deltas->n_vanished++] = (struct vanished){db_number(row, 0), db_number(row, 1)};
    }
}

static int compare_vanished(const void *left, const void *right)
{
    const struct vanished *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* The cgroup with that id if the census has it, else its nearest ancestor there. */
static size_t heir(const struct comparison *comparison, uint64_t id)
{
    const struct deltas *deltas = comparison->deltas;
    for (size_t steps = 0;; steps++) {
        ssize_t found = census_find(comparison->census, id);
        if (found >= 0)
            return (size_t)found;
        const struct vanished *vanished =
            steps < deltas->n_vanished ? bsearch(&(struct vanished){id}, deltas->vanished, deltas->n_vanished,
                                                 sizeof *vanished, compare_vanished)
                                       : NULL;
        if (!vanished)
            return comparison->root;
        id = vanished->parent_id;
    }
}

/* An unlisted cgroup's counts show again in an ancestor's, where only the part that was never seen is new. */
static void pass_to_heirs(struct comparison *comparison)
{
    const struct census *census = comparison->census;
    for (size_t i = 0; i < comparison->deltas->n_vanished; i++) {
        const struct vanished *vanished = &comparison->deltas->vanished[i];
        sqlite3_stmt *row =
            db_query(comparison->db, "SELECT counts FROM baselines WHERE cgroup = ?", "i", vanished->id);
        if (db_row(comparison->db, row))
            add_stored(comparison, heir(comparison, vanished->parent_id), db_bytes(row, 0));
    }
    for (size_t i = 0; i < census->n_cgroups; i++) {
        if (!census->cgroups[i].forgotten)
            continue;
        uint64_t *inherited = counts_of(comparison, heir(comparison, census->cgroups[i].parent_id));
        for (size_t e = 0; e < census->n_events; e++)
            inherited[e] += census_counts(census, i)[e];
    }
}

static void subtract(struct comparison *comparison)
{
    const struct census *census = comparison->census;
    for (size_t i = 0; i < census->n_cgroups; i++)
        for (size_t e = 0; e < census->n_events; e++) {
            uint64_t *count = &counts_of(comparison, i)[e];
            *count = census->events[e].measured ? growth(*count, census_counts(census, i)[e]) : 0;
        }
    for (size_t i = 0; i < census->n_cgroups; i++) {
        size_t shown = i;
        while (census->cgroups[shown].hidden && shown != comparison->root)
            shown = heir(comparison, census->cgroups[shown].parent_id);
        for (size_t e = 0; shown != i && e < census->n_events; e++) {
            counts_of(comparison, shown)[e] += counts_of(comparison, i)[e];
            counts_of(comparison, i)[e] = 0;
        }
    }
}

void deltas_compute(struct db *db, const struct census *census, struct deltas *deltas)
{
    struct comparison comparison = {db, census, deltas};
    while (census->cgroups[comparison.root].id != census->cgroups[comparison.root].parent_id)
        comparison.root++;
    memset(comparison.events, -1, sizeof comparison.events);
    comparison.same_events = db_run(db, "SELECT count(position) FROM events", "") == census->n_events;

    deltas->counts = calloc(census->n_cgroups * census->n_events + 1, sizeof *deltas->counts);
    deltas->baselines = calloc(census->n_cgroups, sizeof *deltas->baselines);
    if (!deltas->counts || !deltas->baselines) {
        db_check(db, -ENOMEM);
        return;
    }
    place_in_time(db, census, deltas);
    for (size_t e = 0; e < census->n_events; e++)
        compare_event(&comparison, e);
    if (deltas->continued)
        load_baselines(&comparison);
    pass_to_heirs(&comparison);
    subtract(&comparison);
}

void deltas_release(struct deltas *deltas)
{
    free(deltas->counts);
    free(deltas->baselines);
    free(deltas->vanished);
    *deltas = (struct deltas){0};
}
