/* An interval over 1,000 cgroups is a megabyte. So what lines share is made once, and printf is kept out. */

#include "lib/stat/format.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/stat/metric.h"

#define FLUSH_SIZE (128 << 10)
#define NUMBER_MAX 96 /* 20 digits with separators of up to four bytes, a point and nine decimals */

struct number {
    uint64_t whole, fraction;
    unsigned decimals;
};

struct column {
    struct stat_metric_rule rule;
    double scale;
    struct buffer label;   /* the unit and the name */
    struct buffer running; /* the text for these two times */
    uint64_t enabled_ns, running_ns;
};

struct printer {
    struct buffer *out;
    const struct stat_style *style;
    const struct stat_table *table;
    struct column *columns;
    struct buffer time, cgroup;
};

static struct number number_of(double value, unsigned decimals)
{
    static const uint64_t powers[] = {1,      10,      100,      1000,      10000,
                                      100000, 1000000, 10000000, 100000000, NS_PER_S};
    if (!(value > 0))
        return (struct number){0, 0, decimals};
    uint64_t whole = value < 0x1p63 ? (uint64_t)value : INT64_MAX;
    uint64_t fraction = (uint64_t)(MIN(value - (double)whole, 1) * (double)powers[decimals] + 0.5);
    bool carries = fraction >= powers[decimals];
    return (struct number){whole + carries, carries ? 0 : fraction, decimals};
}

static char *write_number(char *at, struct number number, const char *thousands, const char *point)
{
    if (!*thousands) {
        at = decimal_write(at, number.whole);
    } else {
        char digits[DECIMAL_MAX];
        for (const char *digit = digits, *end = decimal_write(digits, number.whole); digit < end;) {
            *at++ = *digit++;
            if (digit < end && (end - digit) % 3 == 0)
                at = stpncpy(at, thousands, 4);
        }
    }
    if (number.decimals == 0)
        return at;
    at = stpncpy(at, point, 4);
    for (unsigned i = number.decimals; i-- > 0; number.fraction /= 10)
        at[i] = (char)('0' + number.fraction % 10);
    return at + number.decimals;
}

static void add_spaces(struct buffer *out, size_t used, size_t width)
{
    char *room = used < width ? buffer_reserve(out, width - used) : NULL;
    if (!room)
        return;
    memset(room, ' ', width - used);
    out->size += width - used;
}

static void add_number(struct buffer *out, struct number number)
{
    char *room = buffer_reserve(out, NUMBER_MAX);
    if (room)
        out->size = (size_t)(write_number(room, number, "", ".") - out->data);
}

static void add_aligned(struct buffer *out, struct number number, size_t width, const char *thousands,
                        const char *point)
{
    char text[NUMBER_MAX];
    size_t size = (size_t)(write_number(text, number, thousands, point) - text);
    add_spaces(out, size, width);
    buffer_add(out, text, size);
}

static inline void add_part(struct buffer *out, const struct buffer *part)
{
    out->failed |= part->failed;
    if (part->size > 0)
        buffer_add(out, part->data, part->size);
}

/* perf leaves a field that holds the separator as it is, which nothing can parse. */
static void add_field(struct buffer *out, const struct stat_style *style, const char *bytes)
{
    size_t start = out->size;
    (style->terminal ? text_add_printable : text_from_bytes)(out, bytes, strlen(bytes));
    if (!buffer_string(out) ||
        (!strpbrk(out->data + start, "\"\r\n") && !strstr(out->data + start, style->separator)))
        return;
    AUTO(freep) char *field = strdup(out->data + start);
    out->failed = !field;
    out->size = start;
    buffer_add_char(out, '"');
    for (const char *at = field; at && *at; at++)
        buffer_add(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    buffer_add_char(out, '"');
}

static void add_name(struct buffer *out, const struct stat_style *style, const char *key, const char *bytes,
                     size_t width)
{
    if (style->format == STAT_JSON) {
        buffer_add_text(out, key);
        text_add_json_bytes(out, bytes, strlen(bytes));
    } else if (style->format == STAT_CSV) {
        buffer_add_text(out, style->separator);
        add_field(out, style, bytes);
    } else {
        buffer_add_char(out, ' ');
        text_add_printable(out, bytes, strlen(bytes));
        add_spaces(out, strlen(bytes), width);
    }
}

static void prepare_column(struct printer *printer, size_t index)
{
    const struct stat_event *event = &printer->table->events[index];
    struct column *column = &printer->columns[index];
    bool clock = stat_event_is_clock(event);
    column->rule = stat_metric_rule(printer->table, index);
    column->scale = clock ? 1e-6 : event->scale;
    add_name(&column->label, printer->style, "\", \"unit\" : ", clock ? "msec" : event->unit, 4);
    add_name(&column->label, printer->style, ", \"event\" : ", event->name, 32);
}

static const struct buffer *running_text(const struct stat_style *style, struct column *column,
                                         const struct stat_cell *cell)
{
    struct buffer *text = &column->running;
    if (text->data && column->enabled_ns == cell->enabled_ns && column->running_ns == cell->running_ns)
        return text;
    column->enabled_ns = cell->enabled_ns;
    column->running_ns = cell->running_ns;
    text->size = 0;
    bool whole = cell->running_ns >= cell->enabled_ns;
    double percent = whole ? 100 : 100 * (double)cell->running_ns / (double)cell->enabled_ns;
    unsigned long long running_ns = cell->running_ns;
    if (style->format == STAT_JSON)
        buffer_printf(text,
                      ", \"event-runtime\" : %llu, \"pcnt-running\" : %.2f, \"metric-value\" : ", running_ns,
                      percent);
    else if (style->format == STAT_CSV)
        buffer_printf(text, "%s%llu%s%.2f%s", style->separator, running_ns, style->separator, percent,
                      style->separator);
    else if (whole)
        buffer_printf(text, "\n");
    else
        buffer_printf(text, "  (%.2f%%)\n", percent);
    return text;
}

/* One line's contents. */
struct line {
    struct column *column;
    const struct stat_cell *cell;
    int cpu;            /* or -1 */
    const char *excuse; /* in place of the value, or NULL */
    struct number value;
    struct stat_metric metric;
};

static unsigned metric_decimals(const struct line *line)
{
    return line->column->rule.kind == METRIC_RATIO || line->column->rule.kind == METRIC_PERCENT ? 2 : 3;
}

static inline void add_value_and_labels(struct printer *printer, const struct line *line)
{
    struct buffer *out = printer->out;
    if (line->excuse)
        buffer_add_text(out, line->excuse);
    else
        add_number(out, line->value);
    add_part(out, &line->column->label);
    add_part(out, &printer->cgroup);
}

static void add_json_line(struct printer *printer, const struct line *line)
{
    struct buffer *out = printer->out;
    if (line->cpu >= 0)
        buffer_printf(out, "\"cpu\" : \"%d\", ", line->cpu);
    buffer_add_text(out, "\"counter-value\" : \"");
    add_value_and_labels(printer, line);
    if (printer->style->runs > 1)
        buffer_printf(out, ", \"variance\" : %.2f", line->cell->noise);
    add_part(out, running_text(printer->style, line->column, line->cell));
    add_number(out, number_of(line->metric.value, 6));
    buffer_add_text(out, ", \"metric-unit\" : \"");
    if (line->metric.unit)
        buffer_add_text(out, line->metric.unit);
    buffer_add_text(out, "\"}\n");
}

static void add_csv_line(struct printer *printer, const struct line *line)
{
    struct buffer *out = printer->out;
    const char *separator = printer->style->separator;
    if (line->cpu >= 0)
        buffer_printf(out, "CPU%d%s", line->cpu, separator);
    add_value_and_labels(printer, line);
    if (printer->style->runs > 1)
        buffer_printf(out, "%s%.2f%%", separator, line->cell->noise);
    add_part(out, running_text(printer->style, line->column, line->cell));
    if (line->metric.unit)
        add_number(out, number_of(line->metric.value, metric_decimals(line)));
    buffer_add_text(out, separator);
    if (line->metric.unit)
        buffer_add_text(out, line->metric.unit);
    buffer_add_char(out, '\n');
}

static void add_text_line(struct printer *printer, const struct line *line)
{
    struct buffer *out = printer->out;
    const struct stat_style *style = printer->style;
    if (line->cpu >= 0)
        buffer_printf(out, "CPU%-7d ", line->cpu);
    if (line->excuse)
        buffer_printf(out, "%18s", line->excuse);
    else
        add_aligned(out, line->value, 18, style->thousands, style->point);
    add_part(out, &line->column->label);
    add_part(out, &printer->cgroup);

    size_t start = out->size;
    if (line->metric.unit) {
        enum stat_metric_kind kind = line->column->rule.kind;
        buffer_add_text(out, " # ");
        add_aligned(out, number_of(line->metric.value, metric_decimals(line)), 5 + metric_decimals(line), "",
                    style->point);
        buffer_add_text(out, kind == METRIC_PERCENT ? "% " : kind == METRIC_RATIO ? "  " : " ");
        buffer_add_text(out, line->metric.unit);
    }
    add_spaces(out, out->size - start, 35);
    if (line->cell->noise > 0)
        buffer_printf(out, "  ( +-%6.2f%% )", line->cell->noise);
    add_part(out, running_text(style, line->column, line->cell));
}

static struct number value_of(const struct printer *printer, const struct column *column, uint64_t count)
{
    bool json = printer->style->format == STAT_JSON;
    if (column->scale == 1) /* exact, also past 2^53 */
        return (struct number){count, 0, json ? 6 : 0};
    return number_of((double)count * column->scale, json ? 6 : 2);
}

/* `row` is NULL for a cgroup that does not exist. */
static void add_line(struct printer *printer, const struct stat_cell *row, size_t event, int cpu)
{
    static const struct stat_cell nothing;
    const struct stat_style *style = printer->style;
    struct line line = {&printer->columns[event], row && !row[event].absent ? &row[event] : &nothing, cpu};
    bool supported = printer->table->events[event].supported, absent = row && row[event].absent;
    if (supported && absent && cpu >= 0)
        return;
    if (!supported || absent) {
        line.excuse = "<not supported>";
    } else if (!row || line.cell->running_ns == 0) {
        line.excuse = "<not counted>";
    } else {
        line.value = value_of(printer, line.column, line.cell->count);
        line.metric = stat_metric_compute(&line.column->rule, row, event, printer->table->span_ns);
    }

    add_part(printer->out, &printer->time);
    if (style->format == STAT_JSON)
        add_json_line(printer, &line);
    else if (style->format == STAT_CSV)
        add_csv_line(printer, &line);
    else
        add_text_line(printer, &line);
    if (style->flush && printer->out->size >= FLUSH_SIZE)
        style->flush(style->context, printer->out);
}

static void add_lines(struct printer *printer, size_t cgroup, size_t event)
{
    const struct stat_table *table = printer->table;
    bool exists = !table->by_cgroup || cgroup < table->n_cgroups;
    for (size_t i = 0; i < MAX(table->n_cpus, 1); i++)
        add_line(printer, exists ? stat_table_row(table, cgroup, i) : NULL, event,
                 table->n_cpus > 0 ? table->cpus[i] : -1);
}

static void set_cgroup(struct printer *printer, const char *name)
{
    printer->cgroup.size = 0;
    add_name(&printer->cgroup, printer->style, ", \"cgroup\" : ", name, 0);
}

static void add_by_event(struct printer *printer)
{
    const struct stat_table *table = printer->table;
    for (size_t event = 0; event < table->n_events; event++) {
        const char *name =
            event < printer->style->n_event_cgroups ? printer->style->event_cgroups[event] : "";
        size_t cgroup = 0;
        while (cgroup < table->n_cgroups && strcmp(table->cgroups[cgroup], name) != 0)
            cgroup++;
        set_cgroup(printer, name);
        add_lines(printer, cgroup, event);
    }
}

static void add_by_cgroup(struct printer *printer)
{
    const struct stat_table *table = printer->table;
    for (size_t cgroup = 0; cgroup < (table->by_cgroup ? table->n_cgroups : 1); cgroup++) {
        if (table->by_cgroup)
            set_cgroup(printer, table->cgroups[cgroup]);
        for (size_t event = 0; event < table->n_events; event++)
            add_lines(printer, cgroup, event);
    }
}

static void prepare_time(struct printer *printer)
{
    const struct stat_style *style = printer->style;
    unsigned long long seconds = printer->table->time_ns / NS_PER_S,
                       rest = printer->table->time_ns % NS_PER_S;
    if (style->format == STAT_JSON)
        buffer_add_char(&printer->time, '{');
    if (style->intervals && style->format == STAT_JSON)
        buffer_printf(&printer->time, "\"interval\" : %llu.%09llu, ", seconds, rest);
    else if (style->intervals)
        buffer_printf(&printer->time, "%6llu.%09llu%s", seconds, rest,
                      style->format == STAT_CSV ? style->separator : " ");
}

void stat_format_table(struct buffer *out, const struct stat_style *style, const struct stat_table *table)
{
    struct printer printer = {out, style, table, calloc(table->n_events + 1, sizeof *printer.columns)};
    if (!printer.columns) {
        out->failed = true;
        return;
    }
    prepare_time(&printer);
    for (size_t i = 0; i < table->n_events; i++)
        prepare_column(&printer, i);
    if (style->n_event_cgroups > 0)
        add_by_event(&printer);
    else
        add_by_cgroup(&printer);

    for (size_t i = 0; i < table->n_events; i++) {
        buffer_release(&printer.columns[i].label);
        buffer_release(&printer.columns[i].running);
    }
    free(printer.columns);
    buffer_release(&printer.time);
    buffer_release(&printer.cgroup);
}

void stat_format_interval_heading(struct buffer *out, const struct stat_table *table)
{
    buffer_printf(out, "#%15s %s%18s unit events\n", "time", table->n_cpus > 0 ? "CPU        " : "",
                  "counts");
}

void stat_format_heading(struct buffer *out, const struct stat_style *style, const char *target)
{
    buffer_add_text(out, "\n Performance counter stats for ");
    text_add_printable(out, target, strlen(target));
    if (style->runs > 1)
        buffer_printf(out, " (%u runs)", style->runs);
    buffer_add_text(out, ":\n\n");
}

static void add_seconds(struct buffer *out, const struct stat_style *style, double seconds, const char *what)
{
    add_aligned(out, number_of(seconds, 9), 18, "", style->point);
    buffer_printf(out, " seconds %s\n", what);
}

void stat_format_footing(struct buffer *out, const struct stat_style *style, double elapsed_ns, double noise,
                         const struct rusage *usage)
{
    double elapsed = elapsed_ns / 1e9, error = elapsed * noise / 100;
    buffer_add_char(out, '\n');
    if (style->runs > 1) {
        unsigned decimals = 2; /* enough for three digits of the error */
        for (double shown = error; shown < 1 && decimals < 9; decimals++)
            shown *= 10;
        add_aligned(out, number_of(elapsed, decimals), 18, "", style->point);
        buffer_add_text(out, " +- ");
        add_aligned(out, number_of(error, decimals), 0, "", style->point);
        buffer_printf(out, " seconds time elapsed  ( +-%6.2f%% )\n\n", noise);
        return;
    }
    add_seconds(out, style, elapsed, "time elapsed");
    if (usage) {
        buffer_add_char(out, '\n');
        add_seconds(out, style, (double)usage->ru_utime.tv_sec + (double)usage->ru_utime.tv_usec / 1e6,
                    "user");
        add_seconds(out, style, (double)usage->ru_stime.tv_sec + (double)usage->ru_stime.tv_usec / 1e6,
                    "sys");
        buffer_add_char(out, '\n');
    }
    buffer_add_char(out, '\n');
}
