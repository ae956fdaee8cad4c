#include "lib/history/append.h"

#include "lib/base/clock.h"
#include "lib/history/deltas.h"
#include "lib/history/schema.h"

#define DAY_NS (86400 * NS_PER_S)

struct appender {
    struct db *db;
    const struct census *census;
    struct deltas deltas;
    uint64_t event_ids[SNAPSHOT_EVENTS_MAX];
    struct tally_draft period, baseline;
    struct buffer bytes;
};

static void appender_release(struct appender *appender)
{
    deltas_release(&appender->deltas);
    tally_draft_release(&appender->period);
    tally_draft_release(&appender->baseline);
    buffer_release(&appender->bytes);
}

static void store_events(struct appender *appender)
{
    struct db *db = appender->db;
    db_script(db, "UPDATE events SET position = NULL");
    for (size_t e = 0; e < appender->census->n_events; e++) {
        const struct snapshot_event *event = &appender->census->events[e];
        db_run(db,
               "INSERT INTO events VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"
               " ON CONFLICT (name) DO UPDATE SET unit = ?2, scale = ?3, position = ?4, generation = ?5,"
               " host = ?6, enabled_ns = ?7, running_ns = ?8",
               "ttdiiiii", event->name, event->unit, event->scale, (uint64_t)e + 1, event->generation,
               event->host, event->enabled_ns, event->running_ns);
        appender->event_ids[e] = db_run(db, "SELECT id FROM events WHERE name = ?", "t", event->name);
        if (appender->event_ids[e] >= EVENT_IDS)
            db->error =
                reason_set(&db->reason, -E2BIG, "it has held %d different events, which is all that it can",
                           EVENT_IDS - 1);
    }
}

static void add_counts(struct appender *appender, uint64_t series, const uint64_t *counts)
{
    for (size_t e = 0; e < appender->census->n_events; e++)
        tally_draft_add(&appender->period, series * EVENT_IDS + appender->event_ids[e], counts[e]);
}

/* A name that was once known stays, also if its source is gone after a restart. */
static uint64_t store_series(struct db *db, const struct labels *labels)
{
    const char *const *label = labels->of;
    uint64_t id = db_run(db, "SELECT id FROM series WHERE path = ?", "t", label[LABEL_PATH])
                      ?: MAX(db_run(db, "SELECT max(id) + 1 FROM series", ""), SERIES_FIRST);
    db_run(
        db,
        "INSERT INTO series VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id) DO UPDATE SET"
        " namespace = coalesce(?5, namespace), pod = coalesce(?6, pod), container = coalesce(?8, container)",
        "itttttttt", id, label[0], label[1], label[2], label[3], label[4], label[5], label[6], label[7]);
    return id;
}

static void store_baseline(struct appender *appender, size_t i)
{
    const struct census *census = appender->census;
    const struct baseline *baseline = &appender->deltas.baselines[i];
    for (size_t e = 0; e < census->n_events; e++)
        tally_draft_add(&appender->baseline, e + 1,
                        census->events[e].measured ? census_counts(census, i)[e] : 0);
    db_check(appender->db, tally_draft_finish(&appender->baseline, &appender->bytes));
    db_run(appender->db, "INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?)", "iiiib",
           census->cgroups[i].id, census->cgroups[i].parent_id, baseline->series, baseline->names_crc,
           &appender->bytes);
}

static void delete_baseline(struct db *db, uint64_t id)
{
    db_run(db, "DELETE FROM baselines WHERE cgroup = ?", "i", id);
}

static void store_cgroup(struct appender *appender, size_t i)
{
    const struct census *census = appender->census;
    struct baseline *baseline = &appender->deltas.baselines[i];
    const uint64_t *counts = appender->deltas.counts + i * census->n_events;
    bool worked = false;
    for (size_t e = 0; e < census->n_events; e++)
        worked |= counts[e] > 0;

    uint64_t names_crc = worked || baseline->series ? census_labels_hash(census, i) : 0;
    if (baseline->series ? names_crc != baseline->names_crc : worked) {
        struct labels labels = census_labels(census, i);
        baseline->series = store_series(appender->db, &labels);
        baseline->names_crc = names_crc;
        baseline->current = false;
    }
    add_counts(appender, baseline->series, counts);
    if (census->cgroups[i].forgotten && baseline->stored)
        delete_baseline(appender->db, census->cgroups[i].id);
    else if (!census->cgroups[i].forgotten && !baseline->current)
        store_baseline(appender, i);
}

/* After a jump of over a day the clock may be wrong, so nothing ages until it has run for a day. */
static void store_times(struct db *db, const struct census *census, const struct deltas *deltas)
{
    db_run(db, "UPDATE spans SET end_ns = ?2 WHERE end_ns = ?1 AND id = (SELECT max(id) FROM spans)", "ii",
           deltas->start_ns, deltas->end_ns);
    if (sqlite3_changes(db->handle) == 0)
        db_run(db, "INSERT INTO spans VALUES (NULL, ?, ?)", "ii", deltas->start_ns, deltas->end_ns);
    db_run(db,
           "UPDATE state SET epoch = ?1, monotonic_ns = ?2, end_ns = ?4,"
           " doubt_ns = iif(end_ns > 0 AND ?3 - end_ns > ?6, ?6, max(doubt_ns - ?5, 0))",
           "iiiiii", census->epoch, census->monotonic_ns, deltas->start_ns, deltas->end_ns,
           deltas->elapsed_ns, DAY_NS);
}

void append_census(struct db *db, const struct census *census)
{
    AUTO(appender_release) struct appender appender = {db, census};
    const struct deltas *deltas = &appender.deltas;
    deltas_compute(db, census, &appender.deltas);
    if (db->error)
        return;

    store_events(&appender);
    add_counts(&appender, SERIES_MEASURED, deltas->measured_ns);
    add_counts(&appender, SERIES_HOST, deltas->host);
    if (!deltas->continued)
        db_script(db, "DELETE FROM baselines");
    for (size_t i = 0; i < deltas->n_vanished; i++)
        delete_baseline(db, deltas->vanished[i].id);
    for (size_t i = 0; i < census->n_cgroups; i++)
        store_cgroup(&appender, i);

    db_check(db, tally_draft_finish(&appender.period, &appender.bytes));
    db_run(db, "INSERT INTO periods VALUES (NULL, ?, ?, 0, 0, ?)", "iib", deltas->start_ns, deltas->end_ns,
           &appender.bytes);
    store_times(db, census, deltas);
}
