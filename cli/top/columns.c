#include "cli/top/columns.h"

#include <math.h>

#include "lib/base/clock.h"

static const struct column figures[] = {
    {"throttled", "THROT%", COLUMN_FIGURE, FORMAT_PERCENT, FIGURE_THROTTLED},
    {"cpu-psi", "CPU-PSI", COLUMN_FIGURE, FORMAT_PERCENT, FIGURE_CPU_PRESSURE},
    {"memory", "MEMORY", COLUMN_FIGURE, FORMAT_SIZE, FIGURE_MEMORY},
    {"memory-psi", "MEM-PSI", COLUMN_FIGURE, FORMAT_PERCENT, FIGURE_MEMORY_PRESSURE},
    {"io-psi", "IO-PSI", COLUMN_FIGURE, FORMAT_PERCENT, FIGURE_IO_PRESSURE},
    {"read", "READ/s", COLUMN_FIGURE, FORMAT_SIZE, FIGURE_READ_RATE},
    {"written", "WRITE/s", COLUMN_FIGURE, FORMAT_SIZE, FIGURE_WRITE_RATE},
};

#define LEADING_FIGURES 3

static const char *const short_titles[][2] = {
    {"cpu-time", "CPU"},         {"cpu-clock", "CLOCK"},     {"runqueue-wait", "WAIT"},
    {"context-switches", "CSW"}, {"cpu-migrations", "MIGR"}, {"page-faults", "FAULT"},
    {"minor-faults", "MINOR"},   {"major-faults", "MAJOR"},  {"cycles", "CYCLE"},
    {"instructions", "INSN"},    {"cache-misses", "C-MISS"}, {"branch-misses", "B-MISS"},
};

static struct column rate_column(const struct model *model, int e)
{
    const struct model_event *event = &model->events[e];
    struct column column = {event->name, "", COLUMN_RATE, event->is_time ? FORMAT_PERCENT : FORMAT_COUNT, e};
    const char *title = event->name;
    for (size_t i = 0; i < ARRAY_SIZE(short_titles); i++)
        if (strcmp(event->name, short_titles[i][0]) == 0)
            title = short_titles[i][1];
    snprintf(column.title, sizeof column.title, "%.20s%s", title, event->is_time ? "%" : "/s");
    for (char *at = column.title; *at; at++)
        *at = *at > ' ' && *at <= '~' ? *at : '?';
    return column;
}

size_t columns_list(const struct model *model, struct column columns[COLUMNS_MAX])
{
    size_t count = 0;
    int instructions = model_find_event(model, "instructions"), cycles = model_find_event(model, "cycles");
    if (model->main_event >= 0)
        columns[count++] = rate_column(model, model->main_event);
    if (instructions >= 0 && cycles >= 0)
        columns[count++] = (struct column){"ipc", "IPC", COLUMN_IPC, FORMAT_RATIO, instructions, cycles};
    for (size_t i = 0; i < LEADING_FIGURES; i++)
        columns[count++] = figures[i];
    /* A second clock says little beside the first. */
    int clock = model_find_event(model, "cpu-clock");
    for (int e = 0; e < (int)model->n_events; e++)
        if (model->events[e].has_rows && e != model->main_event && e != clock)
            columns[count++] = rate_column(model, e);
    for (size_t i = LEADING_FIGURES; i < ARRAY_SIZE(figures); i++)
        columns[count++] = figures[i];
    if (clock >= 0 && clock != model->main_event)
        columns[count++] = rate_column(model, clock);
    columns[count++] = (struct column){"path", "CGROUP", COLUMN_NAME};
    return count;
}

double column_value(const struct column *column, const struct model *model, const struct node *node,
                    enum scope scope)
{
    if (column->kind == COLUMN_FIGURE)
        return node->context && !node->removed ? node->context->figures[column->source] : NAN;
    if (column->kind == COLUMN_NAME)
        return 0;
    double rate = model_rate(model, node, column->source, scope);
    if (column->kind == COLUMN_RATE)
        return column->format == FORMAT_PERCENT ? rate * 100 / (double)NS_PER_S : rate;
    double divisor = model_rate(model, node, column->divisor, scope);
    return divisor > 0 ? rate / divisor : NAN;
}

struct readable column_text(enum column_format format, double value)
{
    struct readable text = {"-"};
    if (isnan(value))
        return text;
    if (format == FORMAT_COUNT || format == FORMAT_SIZE)
        return format == FORMAT_COUNT ? units_count(round(value)) : units_size(round(value));
    snprintf(text.text, sizeof text.text, "%.*f", format == FORMAT_RATIO ? 2 : 1, value);
    return text;
}

/* A load may be 102400.0 percent, but a share no more than 100.0. */
int column_width(const struct column *column)
{
    static const int widths[] = {
        [FORMAT_COUNT] = 6, [FORMAT_PERCENT] = 8, [FORMAT_RATIO] = 5, [FORMAT_SIZE] = 8};
    bool share = column->format == FORMAT_PERCENT && column->kind == COLUMN_FIGURE;
    return MAX(share ? 5 : widths[column->format], (int)strlen(column->title));
}
