#include "cli/top/batch.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

#define DEPTH_MAX 64

static void add_row(const struct view *view, const struct model *model, const struct node *node,
                    struct buffer *out)
{
    for (const struct column *column = view->columns; column->kind != COLUMN_NAME; column++) {
        struct readable value =
            column_text(column->format, column_value(column, model, node, view_scope(view)));
        /* "4.00 MiB" must be one field for awk. */
        char *space = strchr(value.text, ' ');
        if (space)
            memmove(space, space + 1, strlen(space));
        buffer_printf(out, "%*s ", column_width(column), value.text);
    }
    if (view->tree)
        view_add_branches(node, DEPTH_MAX, false, out);
    view_add_path(view, node, out);
    size_t size = out->size;
    buffer_add_text(out, " (");
    if (view_add_title(view, node, out))
        buffer_add_char(out, ')');
    else
        out->size = size;
    buffer_add_text(out, node->removed ? " (removed)\n" : "\n");
}

int batch_print(const struct view *view, const struct model *model, size_t max_rows)
{
    AUTO(buffer_release) struct buffer out = {0};
    char time[32];
    struct tm date;
    strftime(time, sizeof time, "%F %T", localtime_r(&(time_t){model->time_ns / NS_PER_S}, &date));
    size_t rows = MIN(view->n_lines, max_rows);
    buffer_printf(&out, "%s  %zu cgroups, %zu active, %zu shown\n", time, view->n_living, view->n_active,
                  rows);
    for (const struct column *column = view->columns; column->kind != COLUMN_NAME; column++)
        buffer_printf(&out, "%*s ", column_width(column), column->title);
    buffer_add_text(&out, "CGROUP\n");
    for (size_t i = 0; i < rows; i++)
        add_row(view, model, view->lines[i], &out);
    buffer_add_char(&out, '\n');
    return out.failed ? -ENOMEM : file_write_all(STDOUT_FILENO, out.data, out.size);
}
