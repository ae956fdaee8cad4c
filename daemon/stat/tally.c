#include "daemon/stat/tally.h"

#include <string.h>

#include "lib/base/map.h"

/* Only a job without intervals gathers more rows than the engine has, from cgroups that come and go. */
#define SUBJECTS_MAX 200000
#define ROWS_MAX 2000000 /* subjects times CPUs */

/* The times are those in which a cgroup ran with the event on the PMU, and off it. */
struct values {
    uint64_t count, covered_ns, missed_ns;
};

/* A row of the report. A service that restarts has one subject, and a cgroup for each of its lives. */
struct subject {
    const char *name; /* as typed; NULL for one that a pattern found */
    unsigned cgroups;
    uint64_t alive_in; /* the last update that found one of them alive */
    bool seen, listed;
    struct values sums[]; /* by the table's CPU, then by column */
};

struct cgroup {
    struct subject *subject; /* NULL if it is not selected, and then there is no `last` */
    uint64_t id, seen_in;
    struct cgroup *next; /* in the last snapshot; the order seldom changes, so this saves the look-up */
    struct values last[];
};

struct column {
    const char *name;
    bool enabled, host_wide;
    /* In the snapshot in hand: its index, or -1; and whether its counts have begun again. */
    int index;
    bool restarted;
    unsigned coverage_index;
    uint64_t generation, last_enabled_ns, last_running_ns, last_host;
    uint64_t enabled_ns, running_ns;
};

struct tally {
    const struct selection *selection;
    const struct stat_table *table;
    struct map subjects; /* by path, and "" for the host */
    struct map cgroups;  /* by id */
    struct cgroup *first;
    uint64_t updates, last_ns, dropped;
    bool changed;
    size_t n_lanes, n_columns; /* a lane is one CPU, or all */
    struct column columns[];
};

static struct subject *find_subject(const struct tally *tally, const char *path)
{
    return map_get(&tally->subjects, path, strlen(path) + 1);
}

static struct subject *add_subject(struct tally *tally, const char *path, const char *name)
{
    AUTO(freep)
    struct subject *subject =
        calloc(1, sizeof *subject + tally->n_lanes * tally->n_columns * sizeof(struct values));
    if (!subject || map_put(&tally->subjects, path, strlen(path) + 1, subject) < 0)
        return NULL;
    subject->name = name;
    subject->seen = subject->listed = !*path;
    return TAKE(subject);
}

DEFINE_CLEANUP(struct tally *, tally_free)

int tally_new(const struct selection *selection, char *const *names, const struct stat_table *table,
              struct tally **tally)
{
    size_t n_events = table->n_events;
    AUTO(tally_freep) struct tally *made = calloc(1, sizeof *made + n_events * sizeof *made->columns);
    if (!made)
        return -ENOMEM;
    made->selection = selection;
    made->table = table;
    made->changed = true;
    made->n_lanes = MAX(table->n_cpus, 1);
    made->n_columns = n_events;
    for (size_t i = 0; i < n_events; i++)
        made->columns[i] = (struct column){.name = names[i], .index = -1};
    for (size_t i = 0; i < selection->n_names; i++) {
        const char *path = selection->names[i].path ?: "";
        if (!find_subject(made, path) && !add_subject(made, path, selection->names[i].name))
            return -ENOMEM;
    }
    *tally = TAKE(made);
    return 0;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    map_clear(&tally->subjects, free);
    map_clear(&tally->cgroups, free);
    free(tally);
}

/* Returns how far `last` moved, if the column is to be charged for it. */
static uint64_t advance(const struct column *column, uint64_t *last, uint64_t now)
{
    uint64_t before = column->restarted ? 0 : *last;
    *last = now;
    return column->enabled && now > before ? now - before : 0;
}

/* A reload may move, drop or restart the events of the daemon's own engine. */
static void update_column(struct tally *tally, size_t number, const struct snapshot *snapshot)
{
    struct column *column = &tally->columns[number];
    uint64_t span_ns = column->enabled ? snapshot->monotonic_ns - tally->last_ns : 0;
    bool was_there = column->index >= 0;
    column->index = column->name ? snapshot_find_event(snapshot, column->name) : -1;
    column->enabled_ns += column->name ? span_ns : 0;
    if (column->index < 0)
        return;
    const struct snapshot_event *event = &snapshot->events[column->index];
    column->restarted = !was_there || event->generation != column->generation;
    column->generation = event->generation;
    column->host_wide = event->host_wide;
    column->coverage_index = event->coverage_index;

    /* The engine has scaled the counts already. Its times say what share of the span was measured. */
    uint64_t enabled_ns = advance(column, &column->last_enabled_ns, event->enabled_ns);
    uint64_t running_ns = advance(column, &column->last_running_ns, event->running_ns);
    if (event->measured && enabled_ns > 0)
        column->running_ns +=
            (uint64_t)((unsigned __int128)span_ns * MIN(running_ns, enabled_ns) / enabled_ns);
    else if (event->measured && event->status <= EVENT_MULTIPLEXED)
        column->running_ns += span_ns;

    struct subject *host = find_subject(tally, "");
    uint64_t total = event->host_wide ? event->host : snapshot->rows[0].total[column->index] + event->idle;
    uint64_t step = advance(column, &column->last_host, total);
    if (host && tally->table->n_cpus == 0)
        host->sums[number].count += step;
}

static struct cgroup *add_cgroup(struct tally *tally, const struct snapshot_row *row)
{
    const char *path = row->cgroup->path;
    struct subject *subject = find_subject(tally, path);
    if (!subject && selection_has_pattern_for(tally->selection, path)) {
        if (map_size(&tally->subjects) >= MIN(SUBJECTS_MAX, ROWS_MAX / tally->n_lanes))
            tally->dropped++;
        else if (!(subject = add_subject(tally, path, NULL)))
            return NULL;
    }
    AUTO(freep)
    struct cgroup *cgroup =
        calloc(1, sizeof *cgroup + (subject ? tally->n_columns : 0) * sizeof(struct values));
    if (!cgroup || map_put(&tally->cgroups, &row->cgroup->id, sizeof(uint64_t), cgroup) < 0)
        return NULL;
    *cgroup = (struct cgroup){subject, row->cgroup->id};
    if (subject) {
        subject->cgroups++;
        subject->seen = true;
    }
    return TAKE(cgroup);
}

static void add_values(const struct column *column, const struct snapshot_row *row, struct values *last,
                       struct values *sums)
{
    if (column->index < 0)
        return;
    sums->count += advance(column, &last->count, row->total[column->index]);
    if (!column->coverage_index)
        return;
    sums->covered_ns += advance(column, &last->covered_ns, row->total[column->coverage_index]);
    sums->missed_ns += advance(column, &last->missed_ns, row->total[column->coverage_index + 1]);
}

/* `*link` is a guess at the row's cgroup, and is put right. */
static int update_row(struct tally *tally, const struct snapshot_row *row, struct cgroup **link)
{
    bool guessed = *link && (*link)->id == row->cgroup->id;
    struct cgroup *cgroup = guessed ? *link : map_get(&tally->cgroups, &row->cgroup->id, sizeof(uint64_t));
    bool born = !cgroup && tally->updates > 1;
    if (!cgroup && !(cgroup = add_cgroup(tally, row)))
        return -ENOMEM;
    *link = cgroup;
    cgroup->seen_in = tally->updates;
    struct subject *subject = cgroup->subject;
    if (!subject)
        return 0;
    if (!row->removed_ns)
        subject->alive_in = tally->updates;
    if (!subject->listed && (born || !row->removed_ns))
        subject->listed = tally->changed = true;
    for (size_t i = 0; tally->table->n_cpus == 0 && i < tally->n_columns; i++)
        add_values(&tally->columns[i], row, &cgroup->last[i], &subject->sums[i]);
    return 0;
}

static void forget_cgroups(struct tally *tally)
{
    for (struct map_entry *at = tally->cgroups.head, *next; at; at = next) {
        next = map_next(at);
        struct cgroup *cgroup = map_value(at);
        if (cgroup->seen_in == tally->updates)
            continue;
        if (cgroup->subject)
            cgroup->subject->cgroups--;
        free(map_remove(&tally->cgroups, map_key(at), sizeof(uint64_t)));
    }
}

int tally_update(struct tally *tally, const struct snapshot *snapshot)
{
    tally->updates++;
    for (size_t i = 0; i < tally->n_columns; i++)
        update_column(tally, i, snapshot);
    tally->last_ns = snapshot->monotonic_ns;
    struct cgroup **link = &tally->first;
    for (size_t i = 0; i < snapshot->n_rows; i++) {
        int r = update_row(tally, &snapshot->rows[i], link);
        if (r < 0)
            return r;
        link = &(*link)->next;
    }
    *link = NULL;
    if (map_size(&tally->cgroups) > snapshot->n_rows)
        forget_cgroups(tally);
    return 0;
}

static void add_share(const struct tally *tally, struct subject *subject, size_t lane, const uint64_t *values)
{
    for (size_t i = 0; subject && i < tally->n_columns; i++) {
        const struct column *column = &tally->columns[i];
        struct values *sums = &subject->sums[lane * tally->n_columns + i];
        if (column->index < 0 || !column->enabled)
            continue;
        sums->count += values[column->index];
        sums->covered_ns += column->coverage_index ? values[column->coverage_index] : 0;
        sums->missed_ns += column->coverage_index ? values[column->coverage_index + 1] : 0;
    }
}

void tally_add_share(struct tally *tally, const struct snapshot *snapshot, const struct engine_share *share)
{
    ssize_t lane = stat_table_find_cpu(tally->table, share->cpu);
    if (lane < 0)
        return;
    add_share(tally, find_subject(tally, ""), (size_t)lane, share->values);
    for (uint32_t row = share->row; row != ENGINE_IDLE_ROW;
         row = row ? snapshot->rows[row].parent : ENGINE_IDLE_ROW) {
        const struct cgroup *cgroup =
            map_get(&tally->cgroups, &snapshot->rows[row].cgroup->id, sizeof(uint64_t));
        add_share(tally, cgroup->subject, (size_t)lane, share->values);
    }
}

void tally_set_enabled(struct tally *tally, size_t event, bool enabled)
{
    tally->columns[event].enabled = enabled;
}

bool tally_has_seen(const struct tally *tally, const char *path)
{
    const struct subject *subject = find_subject(tally, path);
    return subject && subject->seen;
}

uint64_t tally_dropped(const struct tally *tally)
{
    return tally->dropped;
}

static int list_cgroups(const struct tally *tally, struct stat_table *table)
{
    int r = stat_table_reset_cgroups(table, map_size(&tally->subjects));
    for (struct map_entry *at = tally->subjects.head; r == 0 && at; at = map_next(at)) {
        const struct subject *subject = map_value(at);
        if (subject->listed)
            r = stat_table_add_cgroup(table, subject->name ?: stat_cgroup_name(map_key(at)));
    }
    return r;
}

static void report_subject(const struct tally *tally, struct subject *subject, struct stat_cell *cells)
{
    for (size_t i = 0; i < tally->n_lanes * tally->n_columns; i++) {
        const struct column *column = &tally->columns[i % tally->n_columns];
        const struct values *sums = &subject->sums[i];
        uint64_t ran_ns = sums->covered_ns + sums->missed_ns;
        bool unscaled = tally->table->n_cpus > 0 && sums->missed_ns > 0;
        cells[i] = (struct stat_cell){
            .count = unscaled ? stat_scale(sums->count, ran_ns, sums->covered_ns) : sums->count,
            .enabled_ns = ran_ns ?: column->enabled_ns,
            .running_ns = ran_ns ? sums->covered_ns : column->running_ns,
            .absent = column->host_wide && (!subject->name || *subject->name),
        };
        subject->sums[i] = (struct values){0};
    }
}

int tally_report(struct tally *tally, struct stat_table *table)
{
    bool changed = tally->changed;
    int r = changed ? list_cgroups(tally, table) : 0;
    if (r < 0 || (r = stat_table_clear(table)) < 0)
        return r;
    tally->changed = false;
    size_t row = 0;
    for (struct map_entry *at = tally->subjects.head, *next; at; at = next) {
        next = map_next(at);
        struct subject *subject = map_value(at);
        if (subject->listed)
            report_subject(tally, subject, stat_table_row(table, row++, 0));
        if (subject->name || subject->alive_in == tally->updates)
            continue;
        /* A pattern's cgroup leaves the report after its last interval. */
        tally->changed |= subject->listed;
        subject->listed = false;
        if (subject->cgroups == 0)
            free(map_remove(&tally->subjects, map_key(at), strlen(map_key(at)) + 1));
    }
    for (size_t i = 0; i < tally->n_columns; i++)
        tally->columns[i].enabled_ns = tally->columns[i].running_ns = 0;
    return changed;
}
