/* Changes the events of a table of series. */

#include "lib/metrics/series.h"

struct change {
    size_t old_width, new_width;
    int sources[SNAPSHOT_EVENTS_MAX]; /* each new column's old one, or -1 */
};

static int widen(const struct change *change, uint64_t **values, size_t parts)
{
    uint64_t *wider = reallocarray(*values, parts * change->new_width, sizeof *wider);
    if (wider)
        *values = wider;
    return wider ? 0 : -ENOMEM;
}

static int rearrange(const struct change *change, uint64_t **values, size_t parts)
{
    uint64_t old[ACCOUNT_PARTS * SNAPSHOT_EVENTS_MAX], *to = *values;
    memcpy(old, to, parts * change->old_width * sizeof *old);
    for (size_t part = 0; part < parts; part++)
        for (size_t i = 0; i < change->new_width; i++)
            *to++ = change->sources[i] < 0 ? 0 : old[part * change->old_width + (size_t)change->sources[i]];
    return 0;
}

static int visit_values(struct series_table *table, const struct change *change,
                        int (*visit)(const struct change *change, uint64_t **values, size_t parts))
{
    int r = 0;
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
        for (struct map_entry *entry = table->series[kind].head; r == 0 && entry; entry = map_next(entry))
            r = visit(change, &((struct series *)map_value(entry))->values, series_parts(kind));
    for (struct map_entry *entry = table->accounts.head; r == 0 && entry; entry = map_next(entry))
        r = visit(change, &((struct account *)map_value(entry))->charged, ACCOUNT_PARTS);
    return r;
}

static int find_column(const struct series_table *table, const struct snapshot_event *event)
{
    for (size_t i = 0; i < table->n_events; i++)
        if (table->columns[i].generation == event->generation &&
            strcmp(table->columns[i].name, event->name) == 0)
            return (int)i;
    return -1;
}

int series_set_events(struct series_table *table, const struct snapshot *snapshot)
{
    if (table->epoch != snapshot->epoch)
        series_clear(table);
    table->epoch = snapshot->epoch;
    struct change change = {table->n_events, snapshot->n_events};
    bool same = change.old_width == change.new_width;
    for (size_t i = 0; i < change.new_width; i++) {
        change.sources[i] = find_column(table, &snapshot->events[i]);
        same &= change.sources[i] == (int)i;
    }
    if (same)
        return 0;

    /* Only the first step can fail, and it changes no value. */
    if (change.new_width > change.old_width && visit_values(table, &change, widen) < 0)
        return -ENOMEM;
    visit_values(table, &change, rearrange);
    table->n_events = snapshot->n_events;
    for (size_t i = 0; i < snapshot->n_events; i++) {
        memcpy(table->columns[i].name, snapshot->events[i].name, sizeof table->columns[i].name);
        table->columns[i].generation = snapshot->events[i].generation;
    }
    return 0;
}
