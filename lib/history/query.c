#include "lib/history/query.h"

#include "lib/base/clock.h"
#include "lib/history/deltas.h"
#include "lib/history/schema.h"

#define MOMENT_NS (2 * NS_PER_S)

struct known_series {
    struct report_row *row; /* NULL if the filter leaves it out */
    bool looked_up;
};

struct reporter {
    struct db *db;
    struct report_query query;
    const struct names_filter *filter;
    struct report *report;
    struct buffer key;
    struct known_series *series; /* by id; only the pages that are touched take memory */
    uint64_t series_end;
    int16_t events[EVENT_IDS]; /* from an id to the report's index, or negative */
};

static void reporter_release(struct reporter *reporter)
{
    buffer_release(&reporter->key);
    free(reporter->series);
}

static const char *key_of(struct reporter *reporter, const char *const *label)
{
    switch (reporter->query.by) {
    case REPORT_BY_UNIT:
        return label[LABEL_UNIT];
    case REPORT_BY_SLICE:
        return label[LABEL_SLICE];
    case REPORT_BY_NAMESPACE:
        return label[LABEL_NAMESPACE];
    case REPORT_BY_POD:
        return label[LABEL_POD]
                   ? report_qualify(&reporter->key, label[LABEL_NAMESPACE], label[LABEL_POD], NULL)
                   : label[LABEL_POD_UID];
    case REPORT_BY_CONTAINER:
        return label[LABEL_CONTAINER] ? report_qualify(&reporter->key, label[LABEL_NAMESPACE],
                                                       label[LABEL_POD], label[LABEL_CONTAINER])
                                      : label[LABEL_CONTAINER_ID];
    default:
        return label[LABEL_PATH];
    }
}

/* NULL if the filter leaves the cgroup out. The series are added last, and no two have one path. */
static struct report_row *row_of(struct reporter *reporter, const struct labels *labels, bool is_series)
{
    const char *const *label = labels->of;
    struct cgroup_names names = {
        .unit = label[LABEL_UNIT],
        .slice = label[LABEL_SLICE],
        .namespace = label[LABEL_NAMESPACE],
        .pod = label[LABEL_POD],
        .pod_uid = label[LABEL_POD_UID],
        .container = label[LABEL_CONTAINER],
        .container_id = label[LABEL_CONTAINER_ID],
    };
    if (reporter->filter && !names_filter_matches(reporter->filter, label[LABEL_PATH], &names))
        return NULL;
    struct report_row *row = is_series && reporter->query.by == REPORT_BY_CGROUP
                                 ? report_row_once(reporter->report, label[LABEL_PATH])
                                 : report_row(reporter->report, key_of(reporter, label));
    db_check(reporter->db, row && !reporter->key.failed ? 0 : -ENOMEM);
    return row;
}

static struct report_row *row_of_series(struct reporter *reporter, uint64_t series)
{
    sqlite3_stmt *stored =
        db_query(reporter->db, "SELECT " SERIES_COLUMNS " FROM series WHERE id = ?", "i", series);
    if (!db_row(reporter->db, stored) || !db_text(stored, LABEL_PATH)) {
        db_check(reporter->db, -EUCLEAN);
        return NULL;
    }
    struct labels labels;
    for (int i = 0; i < LABEL_COUNT; i++)
        labels.of[i] = db_text(stored, i);
    return row_of(reporter, &labels, true);
}

/* The index in the report, or negative errno. */
static int stored_event(struct reporter *reporter, uint64_t id)
{
    sqlite3_stmt *stored =
        db_query(reporter->db, "SELECT name, unit, scale FROM events WHERE id = ?", "i", id);
    if (!db_row(reporter->db, stored) || !db_text(stored, 0) || !db_text(stored, 1))
        return -EUCLEAN;
    return report_event(reporter->report, db_text(stored, 0), db_text(stored, 1),
                        sqlite3_column_double(stored, 2));
}

static void add_host_count(struct report_event *event, uint64_t count)
{
    event->host_wide = true;
    event->total += count;
}

static struct report_row *cached_row(struct reporter *reporter, uint64_t series)
{
    if (series >= reporter->series_end) {
        db_check(reporter->db, -EUCLEAN);
        return NULL;
    }
    struct known_series *known = &reporter->series[series];
    if (!known->looked_up)
        *known = (struct known_series){row_of_series(reporter, series), true};
    return known->row;
}

static void add_cell(struct reporter *reporter, struct tally_cell cell)
{
    struct report *report = reporter->report;
    uint64_t series = cell.key / EVENT_IDS, id = cell.key % EVENT_IDS;
    int event = reporter->events[id];
    if (event < 0)
        event = reporter->events[id] = (int16_t)stored_event(reporter, id);

    struct report_row *row;
    if (event < 0)
        db_check(reporter->db, event);
    else if (series == SERIES_MEASURED)
        report->events[event].measured_ns += cell.count;
    else if (series == SERIES_HOST)
        add_host_count(&report->events[event], cell.count);
    else if ((row = cached_row(reporter, series)))
        db_check(reporter->db, report_add(report, row, (size_t)event, cell.count));
}

static void cover(struct report *report, uint64_t start_ns, uint64_t end_ns)
{
    report->span.since_ns = report->span.until_ns ? MIN(report->span.since_ns, start_ns) : start_ns;
    report->span.until_ns = MAX(report->span.until_ns, end_ns);
}

static void add_stored(struct reporter *reporter)
{
    struct db *db = reporter->db;
    memset(reporter->events, -1, sizeof reporter->events);
    reporter->series_end = db_run(db, "SELECT max(id) + 1 FROM series", "");
    reporter->series = calloc(reporter->series_end ?: 1, sizeof *reporter->series);
    db_check(db, reporter->series ? 0 : -ENOMEM);
    sqlite3_stmt *period =
        db_query(db, "SELECT start_ns, end_ns, counts FROM periods WHERE end_ns > ? AND end_ns <= ?", "ii",
                 reporter->query.since_ns, reporter->query.until_ns);
    while (db_row(db, period)) {
        cover(reporter->report, db_number(period, 0), db_number(period, 1));
        struct buffer bytes = db_bytes(period, 2);
        struct tally_reader reader = tally_read(bytes.data, bytes.size);
        while (!db->error && tally_next(&reader))
            add_cell(reporter, reader.cell);
        db_check(db, reader.damaged ? -EUCLEAN : 0);
    }
}

static void add_recent(struct reporter *reporter, const struct census *census, const struct deltas *deltas)
{
    struct report *report = reporter->report;
    int events[SNAPSHOT_EVENTS_MAX];
    for (size_t e = 0; e < census->n_events; e++) {
        const struct snapshot_event *event = &census->events[e];
        if (!event->measured)
            continue;
        db_check(reporter->db, events[e] = report_event(report, event->name, event->unit, event->scale));
        if (events[e] < 0)
            return;
        report->events[events[e]].measured_ns += deltas->measured_ns[e];
        if (event->host_wide)
            add_host_count(&report->events[events[e]], deltas->host[e]);
    }
    for (size_t i = 0; i < census->n_cgroups; i++) {
        const uint64_t *counts = deltas->counts + i * census->n_events;
        struct report_row *row = NULL;
        for (size_t e = 0; e < census->n_events; e++) {
            if (counts[e] == 0 || !census->events[e].measured)
                continue;
            if (!row) {
                struct labels labels = census_labels(census, i);
                if (!(row = row_of(reporter, &labels, false)))
                    break;
            }
            db_check(reporter->db, report_add(report, row, (size_t)events[e], counts[e]));
        }
    }
    cover(report, deltas->start_ns, deltas->end_ns);
}

/* With no start given, the time before the first data is no gap. */
static void add_gaps(struct reporter *reporter, const struct deltas *recent)
{
    struct db *db = reporter->db;
    uint64_t from_ns = reporter->query.since_ns, until_ns = MIN(reporter->query.until_ns, recent->end_ns);
    sqlite3_stmt *span = db_query(db, "SELECT start_ns, end_ns FROM spans UNION ALL SELECT ?, ? ORDER BY 1",
                                  "ii", recent->start_ns, recent->end_ns);
    while (from_ns < until_ns && db_row(db, span)) {
        if (from_ns > 0 && db_number(span, 0) > from_ns)
            db_check(db, report_add_gap(reporter->report, from_ns, MIN(db_number(span, 0), until_ns)));
        from_ns = MAX(from_ns, db_number(span, 1));
    }
}

/* The output of date(1) is always a moment old, and still means now. */
static bool reaches_now(uint64_t until_ns, const struct deltas *recent)
{
    return until_ns >= recent->end_ns - MIN(MOMENT_NS, (recent->end_ns - recent->start_ns) / 2);
}

void query_report(struct db *db, const struct census *census, const struct report_query *query,
                  const struct names_filter *filter, struct report *report)
{
    AUTO(reporter_release) struct reporter reporter = {db, *query, filter, report};
    reporter.query.since_ns = MIN(query->since_ns, INT64_MAX);
    reporter.query.until_ns = MIN(query->until_ns, INT64_MAX);
    AUTO(deltas_release) struct deltas recent = {0};
    deltas_compute(db, census, &recent);
    if (db->error)
        return;
    if (recent.end_ns > query->since_ns && reaches_now(query->until_ns, &recent))
        add_recent(&reporter, census, &recent);
    add_stored(&reporter);
    add_gaps(&reporter, &recent);
    if (report->span.until_ns == 0)
        cover(report, query->since_ns, query->since_ns);
}
