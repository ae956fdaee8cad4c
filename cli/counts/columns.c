#include "cli/counts/columns.h"

#include "cli/counts/notes.h"
#include "lib/varlink/members.h"

static const struct {
    const char *title, *event, *divisor;
    double scale;
} derived[DERIVED_MAX] = {
    {"IPC", "instructions", "cycles", 1},
    {"cache-MPKI", "cache-misses", "instructions", 1000},
    {"cache-miss%", "cache-misses", "cache-references", 100},
    {"branch-miss%", "branch-misses", "branches", 100},
    {"wait%", "runqueue-wait", "cpu-time", 100},
};

static bool has_counts(const struct listing *listing, int index)
{
    struct json_object *event = index < 0 ? NULL : json_object_array_get_idx(listing->events, (size_t)index);
    if (!event || json_object_object_get(event, "host"))
        return false;
    return json_object_object_get(event, "idle") || strcmp(member_text(event, "status"), "unsupported") != 0;
}

void columns_choose(const struct listing *listing, struct columns *columns)
{
    columns->size = 0;
    for (int e = 0; e < (int)listing->n_events; e++) {
        struct json_object *event = json_object_array_get_idx(listing->events, (size_t)e);
        if (has_counts(listing, e))
            columns->list[columns->size++] = (struct column){
                member_text(event, "name"), member_text(event, "unit"), e, -1, event_scale(event)};
    }
    for (size_t i = 0; i < DERIVED_MAX; i++) {
        int event = listing_find_event(listing, derived[i].event);
        int divisor = listing_find_event(listing, derived[i].divisor);
        if (has_counts(listing, event) && has_counts(listing, divisor))
            columns->list[columns->size++] =
                (struct column){derived[i].title, "", event, divisor, derived[i].scale};
    }
}

long double column_value(const struct column *column, const struct listed *row)
{
    if (!(row->measured >> column->event & 1) || (column->divisor >= 0 && row->values[column->divisor] == 0))
        return -1;
    long double value = (long double)row->values[column->event] * column->scale;
    return column->divisor < 0 ? value : value / (long double)row->values[column->divisor];
}

struct readable column_text(const struct column *column, const struct listed *row, bool exact)
{
    double value = (double)column_value(column, row);
    if (value < 0)
        return (struct readable){"-"};
    struct readable text = {""};
    if (column->divisor >= 0)
        snprintf(text.text, sizeof text.text, "%.2f", value);
    else if (exact)
        decimal_write(text.text, row->values[column->event]);
    else
        text = units_of_event(value, column->unit);
    if (row->estimated >> column->event & 1 ||
        (column->divisor >= 0 && row->estimated >> column->divisor & 1)) {
        memmove(text.text + 1, text.text, sizeof text.text - 2);
        text.text[0] = '~';
    }
    return text;
}
