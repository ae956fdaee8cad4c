#include "lib/history/report_json.h"

#include <inttypes.h>

#include "lib/base/basics.h"
#include "lib/base/text.h"
#include "lib/varlink/cursor.h"

static void add_span(struct report_span span, struct buffer *out)
{
    buffer_printf(out, "{\"sinceNs\":%" PRIu64 ",\"untilNs\":%" PRIu64, span.since_ns, span.until_ns);
}

static void add_event(const struct report_event *event, struct buffer *out)
{
    buffer_add_text(out, "{\"name\":");
    buffer_add_text(out, event->json);
    buffer_add_text(out, ",\"unit\":");
    text_add_json(out, event->unit);
    if (event->scale != 1 && __builtin_isnormal(event->scale))
        buffer_printf(out, ",\"scale\":%.17g", event->scale);
    if (event->measured_ns)
        buffer_printf(out, ",\"measuredNs\":%" PRIu64, event->measured_ns);
    buffer_add_text(out, event->host_wide ? ",\"hostWide\":true}" : "}");
}

/* The totals, if `row` is NULL. */
static void add_counts(const struct report *report, const struct report_row *row, struct buffer *out)
{
    char separator = '{';
    for (size_t e = 0; e < report->n_events; e++) {
        if (row && report->events[e].host_wide)
            continue;
        buffer_add_char(out, separator);
        buffer_add_text(out, report->events[e].json);
        buffer_add_char(out, ':');
        buffer_add_decimal(out, row ? report_count(row, e) : report->events[e].total);
        separator = ',';
    }
    buffer_add_text(out, separator == '{' ? "{}" : "}");
}

void report_json_add_head(const struct report *report, struct buffer *out)
{
    add_span(report->span, out);
    buffer_add_text(out, ",\"gaps\":[");
    for (size_t i = 0; i < report->n_gaps; i++) {
        add_span(report->gaps[i], out);
        buffer_add_text(out, i + 1 < report->n_gaps ? "}," : "}");
    }
    buffer_add_text(out, "],\"events\":[");
    for (size_t e = 0; e < report->n_events; e++) {
        buffer_add_text(out, e ? "," : "");
        add_event(&report->events[e], out);
    }
    buffer_add_text(out, "],\"total\":");
    add_counts(report, NULL, out);
    buffer_add_text(out, ",\"rows\":[");
}

void report_json_add_row(const struct report *report, size_t row, struct buffer *out)
{
    buffer_add_text(out, "{\"key\":");
    text_add_json(out, report->rows[row]->key);
    buffer_add_text(out, ",\"counts\":");
    add_counts(report, report->rows[row], out);
    buffer_add_char(out, '}');
}

struct reader {
    struct cursor cursor;
    struct report *report;
    struct buffer name, unit;
    int error;
};

static void check(struct reader *reader, int r)
{
    if (r < 0 && !reader->error)
        reader->error = r;
}

static void read_gap(struct reader *reader)
{
    struct report_span gap = {0};
    cursor_enter(&reader->cursor, '{');
    for (struct quoted name; cursor_member(&reader->cursor, &name);)
        *(quoted_is(name, "sinceNs") ? &gap.since_ns : &gap.until_ns) = cursor_unsigned(&reader->cursor);
    check(reader, report_add_gap(reader->report, gap.since_ns, gap.until_ns));
}

static void read_event(struct reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    struct report_event event = {.scale = 1};
    const char *event_name = "", *unit = "";
    cursor_enter(cursor, '{');
    for (struct quoted name; cursor_member(cursor, &name);) {
        if (quoted_is(name, "name"))
            event_name = cursor_string(cursor, &reader->name);
        else if (quoted_is(name, "unit"))
            unit = cursor_string(cursor, &reader->unit);
        else if (quoted_is(name, "scale"))
            event.scale = cursor_double(cursor);
        else if (quoted_is(name, "measuredNs"))
            event.measured_ns = cursor_unsigned(cursor);
        else if (quoted_is(name, "hostWide"))
            event.host_wide = cursor_bool(cursor);
        else
            cursor_skip(cursor);
    }
    int index = report_event(reader->report, event_name, unit, event.scale);
    check(reader, index);
    if (index >= 0) {
        reader->report->events[index].measured_ns = event.measured_ns;
        reader->report->events[index].host_wide = event.host_wide;
    }
}

/* Counts come in the order of the events. */
static int find_event(const struct report *report, struct quoted name, int first)
{
    for (int e = MAX(first, 0); e < (int)report->n_events; e++)
        if (strncmp(report->events[e].json, name.text, name.size) == 0)
            return e;
    return -EBADMSG;
}

/* Into the row; or, with none, the totals that no row adds to. */
static void read_counts(struct reader *reader, struct report_row *row)
{
    struct report *report = reader->report;
    cursor_enter(&reader->cursor, '{');
    int index = -1;
    for (struct quoted name; cursor_member(&reader->cursor, &name);) {
        index = find_event(report, name, index + 1);
        uint64_t count = cursor_unsigned(&reader->cursor);
        check(reader, index >= 0 && row ? report_add(report, row, (size_t)index, count) : index);
        if (index >= 0 && !row && report->events[index].host_wide)
            report->events[index].total = count;
    }
}

static void read_row(struct reader *reader)
{
    struct report_row *row = NULL;
    cursor_enter(&reader->cursor, '{');
    for (struct quoted name; cursor_member(&reader->cursor, &name);) {
        if (quoted_is(name, "key"))
            check(reader,
                  (row = report_row_once(reader->report, cursor_string(&reader->cursor, &reader->name)))
                      ? 0
                      : -ENOMEM);
        else if (quoted_is(name, "counts") && row)
            read_counts(reader, row);
        else
            cursor_skip(&reader->cursor);
    }
}

static void read_list(struct reader *reader, void (*read_item)(struct reader *reader))
{
    cursor_enter(&reader->cursor, '[');
    while (cursor_item(&reader->cursor))
        read_item(reader);
}

int report_json_read(const char *text, struct report *report)
{
    struct reader reader = {{text}, report};
    struct cursor *cursor = &reader.cursor;
    report->n_gaps = 0;
    cursor_enter(cursor, '{');
    for (struct quoted name; cursor_member(cursor, &name);) {
        if (quoted_is(name, "sinceNs"))
            report->span.since_ns = cursor_unsigned(cursor);
        else if (quoted_is(name, "untilNs"))
            report->span.until_ns = cursor_unsigned(cursor);
        else if (quoted_is(name, "gaps"))
            read_list(&reader, read_gap);
        else if (quoted_is(name, "events"))
            read_list(&reader, read_event);
        else if (quoted_is(name, "total"))
            read_counts(&reader, NULL);
        else if (quoted_is(name, "rows"))
            read_list(&reader, read_row);
        else
            cursor_skip(cursor);
    }
    buffer_release(&reader.name);
    buffer_release(&reader.unit);
    return cursor->failed ? -EBADMSG : reader.error;
}
