#include "cli/report/print.h"

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/history/report_json.h"

#define VALUE_WIDTH 9
#define FLUSH_BYTES (64 << 10)

static void flush(struct buffer *out, FILE *file, size_t least)
{
    if (out->size < least || out->size == 0)
        return;
    fwrite(out->data, 1, out->size, file);
    out->size = 0;
}

static void add_printable(struct buffer *out, const char *text)
{
    text_add_printable(out, text, strlen(text));
}

static void add_span(struct buffer *out, struct report_span span)
{
    char since[64], until[64];
    struct tm date;
    strftime(since, sizeof since, "%F %T", localtime_r(&(time_t){span.since_ns / NS_PER_S}, &date));
    strftime(until, sizeof until, "%F %T %Z", localtime_r(&(time_t){span.until_ns / NS_PER_S}, &date));
    buffer_printf(out, "from %s to %s (%s)", since, until,
                  units_duration((double)(span.until_ns - span.since_ns)).text);
}

static struct readable value_text(const struct report_event *event, uint64_t count)
{
    double value = (double)count * event->scale;
    return strcmp(event->unit, "ns") == 0 ? units_duration(value) : units_count(value);
}

/* What the rows do not say. */
static void add_notes(const struct report *report, struct buffer *out)
{
    uint64_t longest_ns = 0;
    for (size_t e = 0; e < report->n_events; e++)
        longest_ns = MAX(longest_ns, report->events[e].measured_ns);
    for (const struct report_event *event = report->events; event < report->events + report->n_events;
         event++) {
        if (event->host_wide) {
            add_printable(out, event->name);
            buffer_printf(out, ", for the whole host: %s ", value_text(event, event->total).text);
            add_printable(out, strcmp(event->unit, "ns") == 0 ? "" : event->unit);
            buffer_add_char(out, '\n');
        }
        if (event->measured_ns < longest_ns / 100 * 99) {
            add_printable(out, event->name);
            buffer_printf(out, " was measured %.0f%% of the time.\n",
                          100.0 * (double)event->measured_ns / (double)longest_ns);
        }
    }
    for (size_t i = 0; i < report->n_gaps; i++) {
        buffer_add_text(out, "No data ");
        add_span(out, report->gaps[i]);
        buffer_add_text(out, ".\n");
    }
}

static int column_width(const struct report_event *event)
{
    return (int)MAX(strlen(event->name), VALUE_WIDTH);
}

/* The totals, if `row` is NULL. */
static void add_table_row(const struct report *report, const struct report_row *row, struct buffer *out)
{
    for (size_t e = 0; e < report->n_events; e++) {
        const struct report_event *event = &report->events[e];
        if (!event->host_wide)
            buffer_printf(out, "%*s  ", column_width(event),
                          value_text(event, row ? report_count(row, e) : event->total).text);
    }
    add_printable(out, row ? row->key : "total");
    buffer_add_char(out, '\n');
    flush(out, stdout, FLUSH_BYTES);
}

static void print_table(const struct report *report, enum report_by by, struct buffer *out)
{
    if (report->span.since_ns == report->span.until_ns) {
        buffer_add_text(out, "No interval of the history ends in this period.\n");
        add_notes(report, out);
        return;
    }
    buffer_add_text(out, "Usage ");
    add_span(out, report->span);
    buffer_add_text(out, "\n\n");
    for (const struct report_event *event = report->events; event < report->events + report->n_events;
         event++) {
        if (event->host_wide)
            continue;
        buffer_printf(out, "%*s", column_width(event) - (int)strlen(event->name), "");
        add_printable(out, event->name);
        buffer_add_text(out, "  ");
    }
    buffer_printf(out, "%s\n", report_by_names[by]);
    for (size_t i = 0; i < report->n_rows; i++)
        add_table_row(report, report->rows[i], out);
    add_table_row(report, NULL, out);
    add_notes(report, out);
}

/* A spreadsheet would run what looks like a formula, even in quotes. */
static void add_field(struct buffer *out, const char *text)
{
    bool formula = *text && strchr("=+-@\t\r", *text) && strcmp(text, "-.slice") != 0;
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    buffer_printf(out, "%s%s", quote, formula ? "'" : "");
    for (; *text; text++)
        buffer_add(out, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    buffer_add_text(out, quote);
}

static void print_csv(const struct report *report, enum report_by by, struct buffer *out)
{
    AUTO(buffer_release) struct buffer shown = {0};
    bool terminal = isatty(STDOUT_FILENO);
    for (size_t line = 0; line <= report->n_rows; line++) {
        const struct report_row *row = line ? report->rows[line - 1] : NULL;
        const char *key = row ? row->key : report_by_names[by];
        if (terminal) {
            shown.size = 0;
            add_printable(&shown, key);
            key = buffer_string(&shown) ?: "";
        }
        add_field(out, key);
        for (size_t e = 0; e < report->n_events; e++) {
            if (report->events[e].host_wide)
                continue;
            buffer_add_char(out, ',');
            if (row && report->events[e].scale != 1)
                buffer_printf(out, "%.17g", (double)report_count(row, e) * report->events[e].scale);
            else if (row)
                buffer_add_decimal(out, report_count(row, e));
            else
                add_field(out, report->events[e].name);
        }
        buffer_add_char(out, '\n');
        flush(out, stdout, line < report->n_rows ? FLUSH_BYTES : 0);
    }
    out->failed |= shown.failed;
    add_notes(report, out);
    flush(out, stderr, 0);
}

static void print_json(const struct report *report, struct buffer *out)
{
    report_json_add_head(report, out);
    for (size_t i = 0; i < report->n_rows; i++) {
        buffer_add_text(out, i ? "," : "");
        report_json_add_row(report, i, out);
        flush(out, stdout, FLUSH_BYTES);
    }
    buffer_add_text(out, "]}\n");
}

int report_print(const struct report *report, enum report_by by, enum report_format format)
{
    AUTO(buffer_release) struct buffer out = {0};
    if (format == REPORT_JSON)
        print_json(report, &out);
    else if (format == REPORT_CSV)
        print_csv(report, by, &out);
    else
        print_table(report, by, &out);
    flush(&out, stdout, 0);
    return out.failed ? -ENOMEM : fflush(stdout) != 0 || ferror(stdout) ? negative_errno() : 0;
}
