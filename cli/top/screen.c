#include "cli/top/screen.h"

#include <curses.h>
#include <math.h>

#include "cli/top/paint.h"
#include "cli/top/panes.h"
#include "lib/base/clock.h"

#define LIST_TOP 2
#define DETAILS_MIN_LINES 16
#define NAME_MIN_WIDTH 28
#define WARNING_PERCENT 10

/* The columns that fit. The first has the trend beside it. */
struct layout {
    const struct column *columns[COLUMNS_MAX];
    size_t count;
    int trail_width;
};

static struct layout lay_out(const struct view *view)
{
    struct layout layout = {.trail_width = COLS >= 60 ? MIN(COLS / 8, TRAIL_LENGTH) : 0};
    const struct column *sorted = &view->columns[view->sort_column];
    int room = COLS - MAX(NAME_MIN_WIDTH, COLS * 3 / 10) - layout.trail_width - 2;
    room -= sorted->kind == COLUMN_NAME ? 0 : column_width(sorted) + 1;
    for (const struct column *column = view->columns; column->kind != COLUMN_NAME; column++)
        if (column == sorted || (room -= column_width(column) + 1) >= 0 || column == view->columns)
            layout.columns[layout.count++] = column;
    return layout;
}

static int details_height(const struct screen *screen)
{
    return screen->details && LINES >= DETAILS_MIN_LINES ? MIN(pane_details_height(screen->model), LINES / 2)
                                                         : 0;
}

void screen_settle(struct screen *screen)
{
    const struct view *view = screen->view;
    for (size_t i = 0; screen->selected_id && i < view->n_lines; i++)
        if (view->lines[i]->id == screen->selected_id)
            screen->selected = i;
    screen->selected = MIN(screen->selected, MAX(view->n_lines, 1) - 1);
    screen->height = (size_t)MAX(LINES - LIST_TOP - 1 - details_height(screen), 1);
    screen->first =
        MIN(MIN(screen->first, screen->selected), MAX(view->n_lines, screen->height) - screen->height);
    screen->first = MAX(screen->first + screen->height, screen->selected + 1) - screen->height;
}

static void draw_summary(const struct screen *screen)
{
    const struct model *model = screen->model;
    char time[16];
    struct tm date;
    strftime(time, sizeof time, "%T", localtime_r(&(time_t){model->time_ns / NS_PER_S}, &date));
    move(0, 0);
    paint_style(STYLE_STRONG);
    paint_format("perfd %s  ", time);
    paint_style(STYLE_PLAIN);
    paint_format("%zu cgroups, %zu active  ", screen->view->n_living, screen->view->n_active);
    paint_style(STYLE_FAINT);
    paint_format("%s%s  ", screen->view->tree ? "totals" : "own counts",
                 screen->view->hide_idle ? ", idle hidden" : "");
    paint_style(STYLE_WARNING);
    for (const struct model_event *event = model->events; event < model->events + model->n_events; event++)
        if (strcmp(event->status, "counting") != 0 && strcmp(event->status, "unsupported") != 0 &&
            paint_room() > (int)(strlen(event->name) + strlen(event->status)))
            paint_format("%s %s  ", event->name, event->status);
}

static void draw_headings(const struct view *view, const struct layout *layout)
{
    const struct column *sorted = &view->columns[view->sort_column];
    move(LIST_TOP - 1, 0);
    for (size_t i = 0; i < layout->count; i++) {
        paint_style(layout->columns[i] == sorted ? STYLE_SORTED : STYLE_HEADING);
        paint_format("%*s", column_width(layout->columns[i]), layout->columns[i]->title);
        paint_style(STYLE_HEADING);
        if (i == 0 && layout->trail_width)
            paint_format(" %-*s", layout->trail_width, "TREND");
        paint_format(" ");
    }
    paint_style(sorted->kind == COLUMN_NAME ? STYLE_SORTED : STYLE_HEADING);
    paint_format(" CGROUP");
    paint_style(STYLE_HEADING);
    paint_to_edge();
}

static void draw_name(const struct view *view, const struct node *node, bool selected)
{
    AUTO(buffer_release) struct buffer text = {0};
    buffer_add_char(&text, ' ');
    if (view->tree)
        view_add_branches(node, (size_t)paint_room() / 4, paint_has_unicode(), &text);
    paint_style(selected ? STYLE_SELECTED : STYLE_FAINT);
    paint_text(buffer_string(&text) ?: "", COLS);

    text.size = 0;
    if (view->tree && node->folded && node->first_child && !view->search[0])
        buffer_add_text(&text, "+ ");
    bool titled = view_add_title(view, node, &text);
    if (!titled)
        view_add_path(view, node, &text);
    buffer_add_text(&text, node->removed ? " (removed)" : "");
    paint_style(selected        ? STYLE_SELECTED
                : node->removed ? STYLE_FAINT
                : titled        ? STYLE_STRONG
                                : STYLE_PLAIN);
    paint_text(buffer_string(&text) ?: "", COLS);
    if (selected)
        paint_to_edge();
}

static enum style value_style(const struct column *column, double value)
{
    if (column->kind == COLUMN_FIGURE && column->format == FORMAT_PERCENT && value >= WARNING_PERCENT)
        return STYLE_WARNING;
    return value > 0 ? STYLE_PLAIN : STYLE_FAINT;
}

static void draw_line(const struct screen *screen, const struct layout *layout, size_t line)
{
    const struct node *node = screen->view->lines[line];
    enum scope scope = view_scope(screen->view);
    bool selected = line == screen->selected;
    for (size_t i = 0; i < layout->count; i++) {
        const struct column *column = layout->columns[i];
        double value = column_value(column, screen->model, node, scope);
        paint_style(selected ? STYLE_SELECTED : value_style(column, value));
        paint_format("%*s ", column_width(column), column_text(column->format, value).text);
        if (i == 0 && layout->trail_width) {
            paint_style(STYLE_TRAIL);
            paint_trail(screen->model, node, scope, layout->trail_width);
            paint_style(selected ? STYLE_SELECTED : STYLE_PLAIN);
            paint_format(" ");
        }
    }
    draw_name(screen->view, node, selected);
}

static void draw_footer(const struct screen *screen)
{
    static const char *const hints[][2] = {{"?", "help"},    {"q", "quit"},   {"t", "tree/flat"},
                                           {"/", "search"},  {"< >", "sort"}, {"Enter", "details"},
                                           {"Space", "fold"}};
    move(LINES - 1, 0);
    if (screen->searching || screen->view->search[0]) {
        paint_style(STYLE_STRONG);
        paint_format("Search: %s%s", screen->view->search, screen->searching ? "_" : "");
        paint_style(STYLE_FAINT);
        paint_format("  %sEsc clears", screen->searching ? "Enter keeps it, " : "");
        return;
    }
    for (size_t i = 0;
         i < ARRAY_SIZE(hints) && paint_room() > (int)(strlen(hints[i][0]) + strlen(hints[i][1]) + 2); i++) {
        paint_style(STYLE_STRONG);
        paint_format("%s", hints[i][0]);
        paint_style(STYLE_FAINT);
        paint_format(" %s  ", hints[i][1]);
    }
}

void screen_draw(const struct screen *screen)
{
    const struct view *view = screen->view;
    erase();
    if (screen->help) {
        pane_help();
        refresh();
        return;
    }
    struct layout layout = lay_out(view);
    draw_summary(screen);
    draw_headings(view, &layout);
    for (size_t i = 0;
         i < screen->height && screen->first + i < view->n_lines && move(LIST_TOP + (int)i, 0) == OK; i++)
        draw_line(screen, &layout, screen->first + i);
    int height = details_height(screen);
    if (height > 0 && view->n_lines > 0)
        pane_details(screen->model, view->lines[screen->selected], view_scope(view), LINES - 1 - height,
                     height);
    draw_footer(screen);
    refresh();
}
