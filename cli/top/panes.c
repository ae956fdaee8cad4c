#include "cli/top/panes.h"

#include <curses.h>
#include <inttypes.h>
#include <math.h>

#include "cli/top/paint.h"
#include "lib/base/clock.h"

#define ITEM_WIDTH 39
#define LABEL_WIDTH 16
#define FIXED_LINES 5

void pane_help(void)
{
    static const char *const lines[][2] = {
        {"Up Down j k", "Select a cgroup; also PgUp, PgDn, Home and End"},
        {"Left Right Space", "Fold and unfold"},
        {"Enter", "Show or hide the details"},
        {"t", "Tree with totals, or flat list with own counts"},
        {"< > r", "Sort by the previous or next column; reverse"},
        {"/", "Search paths and names; Esc clears the search"},
        {"i", "Hide or show idle cgroups"},
        {"? h", "This help"},
        {"q", "Quit"},
        {"", ""},
        {"CPU%", "CPU time; 100 is one CPU"},
        {"TREND", "The first column's recent past, scaled to its peak"},
        {"IPC", "Instructions per cycle, if the host has a PMU"},
        {"THROT%", "Periods in which the cgroup ran into its CPU limit"},
        {"CPU-PSI", "Time that some task waited for a CPU, over 10 s"},
        {"MEM-PSI IO-PSI", "The same for memory and I/O"},
        {"CSW/s MIGR/s", "Context switches and CPU migrations"},
        {"FAULT/s", "Page faults"},
        {"-", "Not measured, or not yet"},
    };
    move(0, 0);
    paint_style(STYLE_STRONG);
    paint_format("perfctl top: press any key to go back");
    for (int i = 0; i < (int)ARRAY_SIZE(lines) && move(i + 2, 0) == OK; i++) {
        paint_style(STYLE_STRONG);
        paint_format(" %-18s", lines[i][0]);
        paint_style(STYLE_PLAIN);
        paint_format("%s", lines[i][1]);
    }
}

static int items_across(void)
{
    return MAX(COLS / (ITEM_WIDTH + 1), 1);
}

int pane_details_height(const struct model *model)
{
    int items = 0;
    for (size_t e = 0; e < model->n_events; e++)
        items += model->events[e].has_rows;
    return FIXED_LINES + 1 + (items + items_across() - 1) / items_across();
}

static void paint_label(const char *label, const char *value)
{
    paint_style(STYLE_FAINT);
    paint_format("%s ", label);
    paint_style(STYLE_PLAIN);
    paint_format("%s  ", value);
}

static void paint_names(const struct node *node)
{
    char id[DECIMAL_MAX + 1];
    snprintf(id, sizeof id, "%" PRIu64, node->id);
    paint_label(node->removed ? "former id" : "id", id);
    for (enum name_kind kind = node->names[NAME_POD] ? NAME_NAMESPACE : NAME_UNIT; kind < NAME_KINDS; kind++)
        if (node->names[kind] && (kind != NAME_CONTAINER_ID || !node->names[NAME_CONTAINER]))
            paint_label(name_members[kind], node->names[kind]);
}

static void paint_figures(const struct node *node, bool sizes)
{
    static const char *const labels[FIGURES] = {
        [FIGURE_THROTTLED] = "throttled %",  [FIGURE_CPU_PRESSURE] = "pressure %: cpu",
        [FIGURE_MEMORY_PRESSURE] = "memory", [FIGURE_IO_PRESSURE] = "io",
        [FIGURE_MEMORY] = "memory",          [FIGURE_MEMORY_LIMIT] = "limit",
        [FIGURE_READ_RATE] = "read/s",       [FIGURE_WRITE_RATE] = "write/s",
    };
    for (enum figure i = sizes ? FIGURE_MEMORY : 0; i < (sizes ? FIGURES : FIGURE_MEMORY); i++)
        paint_label(labels[i], column_text(sizes ? FORMAT_SIZE : FORMAT_PERCENT,
                                           node->context ? node->context->figures[i] : NAN)
                                   .text);
}

static struct readable rate_text(const struct model_event *event, double rate)
{
    struct readable text = event->is_time ? column_text(FORMAT_PERCENT, rate * 100 / (double)NS_PER_S)
                                          : column_text(FORMAT_COUNT, rate);
    size_t size = strlen(text.text);
    snprintf(text.text + size, sizeof text.text - size, "%s", isnan(rate) ? "" : event->is_time ? "%" : "/s");
    return text;
}

static void paint_event(const struct model *model, const struct node *node, int e, enum scope scope)
{
    const struct model_event *event = &model->events[e];
    const struct counter *counter = &node->counters[e * SCOPES + scope];
    double count = counter->measured ? (double)counter->count * event->scale : NAN;
    paint_style(STYLE_FAINT);
    int used = paint_text(event->name, LABEL_WIDTH);
    paint_style(STYLE_PLAIN);
    paint_format(
        "%*s %8s", LABEL_WIDTH + 10 - used, rate_text(event, model_rate(model, node, e, scope)).text,
        (event->is_time && counter->measured ? units_duration(count) : column_text(FORMAT_COUNT, count))
            .text);
}

static void paint_long_trail(const struct model *model, const struct node *node, enum scope scope)
{
    if (model->main_event < 0)
        return;
    paint_style(STYLE_TRAIL);
    double peak = paint_trail(model, node, scope, paint_room() - LABEL_WIDTH);
    paint_label(" peak", rate_text(&model->events[model->main_event], peak).text);
}

void pane_details(const struct model *model, const struct node *node, enum scope scope, int top, int height)
{
    move(top, 0);
    paint_style(STYLE_HEADING);
    paint_text(node->path, COLS);
    paint_to_edge();
    move(top + 1, 0);
    paint_names(node);
    move(top + 2, 0);
    paint_figures(node, false);
    move(top + 3, 0);
    paint_figures(node, true);
    move(top + 4, 0);
    paint_long_trail(model, node, scope);
    move(top + FIXED_LINES, 0);
    paint_style(STYLE_STRONG);
    paint_format("Rates and sums, %s descendants", scope == SCOPE_TOTAL ? "with" : "without");
    for (int e = 0, item = 0; e < (int)model->n_events; e++) {
        int line = FIXED_LINES + 1 + item / items_across();
        if (!model->events[e].has_rows || line >= height)
            continue;
        move(top + line, item++ % items_across() * (ITEM_WIDTH + 1));
        paint_event(model, node, e, scope);
    }
}
