#include "cli/top/view.h"

#include <math.h>
#include <strings.h>

#include "lib/base/text.h"

void view_release(struct view *view)
{
    free(view->lines);
    free(view->sorted);
}

static bool matches(const struct node *node, const char *search)
{
    for (size_t i = 0; i < NAME_KINDS; i++)
        if (node->names[i] && strcasestr(node->names[i], search))
            return true;
    return strcasestr(node->path, search);
}

/* A removed cgroup stays for its last interval, so that short jobs are seen. */
static void choose(struct view *view, const struct model *model)
{
    view->n_living = view->n_active = 0;
    for (size_t i = 0; i < model->n_nodes; i++) {
        struct node *node = model->nodes[i];
        node->shown =
            (!(node->removed || view->hide_idle) || model_is_active(model, node, view_scope(view))) &&
            (!view->search[0] || matches(node, view->search));
        node->first_child = node->next_sibling = NULL;
        for (struct node *above = node->parent; view->tree && node->shown && above && !above->shown;
             above = above->parent)
            above->shown = true;
        view->n_living += !node->removed;
        view->n_active += model_is_active(model, node, SCOPE_SELF);
    }
}

static int compare(const void *left, const void *right, void *reversed)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    int order = (a->sort_value < b->sort_value) - (a->sort_value > b->sort_value) ?: strcmp(a->path, b->path);
    return *(bool *)reversed ? -order : order;
}

/* Until there are rates, the counts so far are the best guess at them. */
static double sort_value(const struct view *view, const struct model *model, const struct node *node)
{
    const struct column *column = &view->columns[view->sort_column];
    if (model->seconds == 0 && column->kind == COLUMN_RATE)
        return (double)node->counters[column->source * SCOPES + view_scope(view)].count;
    return fmax(column_value(column, model, node, view_scope(view)), -1);
}

/* A search looks into folded cgroups too. */
static void list_tree(struct view *view, size_t count)
{
    struct node *first = NULL;
    for (size_t i = count; i-- > 0;) {
        struct node *node = view->sorted[i], **siblings = node->parent ? &node->parent->first_child : &first;
        node->next_sibling = *siblings;
        *siblings = node;
    }
    for (struct node *node = first; node;) {
        view->lines[view->n_lines++] = node;
        if (node->first_child && (!node->folded || view->search[0])) {
            node = node->first_child;
            continue;
        }
        while (!node->next_sibling && node->parent)
            node = node->parent;
        node = node->next_sibling;
    }
}

static int find_sort_column(struct view *view)
{
    for (view->sort_column = 0; view->sort_column < view->n_columns; view->sort_column++) {
        const struct column *column = &view->columns[view->sort_column];
        if (!view->sort_key[0] || !strcasecmp(column->key, view->sort_key) ||
            !strcasecmp(column->title, view->sort_key))
            return 0;
    }
    view->sort_column = 0;
    return -ENOENT;
}

int view_update(struct view *view, const struct model *model)
{
    view->n_lines = 0;
    view->n_columns = columns_list(model, view->columns);
    int r = find_sort_column(view);
    if (array_reserve(&view->lines, &view->lines_capacity, model->n_nodes + 1, sizeof *view->lines) < 0 ||
        array_reserve(&view->sorted, &view->sorted_capacity, model->n_nodes + 1, sizeof *view->sorted) < 0)
        return -ENOMEM;
    choose(view, model);

    struct node **sorted = view->tree ? view->sorted : view->lines;
    size_t count = 0;
    for (size_t i = 0; i < model->n_nodes; i++) {
        struct node *node = model->nodes[i];
        if (!node->shown)
            continue;
        node->sort_value = sort_value(view, model, node);
        sorted[count++] = node;
    }
    qsort_r(sorted, count, sizeof *sorted, compare, &view->reversed);
    if (view->tree)
        list_tree(view, count);
    else
        view->n_lines = count;
    return r;
}

static bool begins(const struct node *node, enum name_kind kind)
{
    const char *above = node->parent ? node->parent->names[kind] : NULL;
    return node->names[kind] && (!above || strcmp(above, node->names[kind]) != 0);
}

bool view_add_title(const struct view *view, const struct node *node, struct buffer *out)
{
    if (!begins(node, NAME_POD) && !begins(node, NAME_CONTAINER))
        return false;
    const char *separator = "";
    bool below_its_pod = view->tree && !begins(node, NAME_POD);
    for (enum name_kind kind = below_its_pod ? NAME_CONTAINER : NAME_NAMESPACE; kind <= NAME_CONTAINER;
         kind++) {
        if (!node->names[kind])
            continue;
        buffer_add_text(out, separator);
        text_add_printable(out, node->names[kind], strlen(node->names[kind]));
        separator = "/";
    }
    return true;
}

void view_add_path(const struct view *view, const struct node *node, struct buffer *out)
{
    const char *path = node->path;
    size_t above = view->tree && node->parent ? strlen(node->parent->path) : 0;
    if (above > 0 && strncmp(path, node->parent->path, above) == 0)
        path += above + (path[above] == '/');
    text_add_printable(out, path, strlen(path));
}

static void add_branch(const struct node *node, size_t levels, bool own, bool unicode, struct buffer *out)
{
    static const char *const pieces[2][2][2] = {
        {{"  ", "| "}, {"`-", "|-"}},
        {{"  ", "│ "}, {"└─", "├─"}},
    };
    if (!node->parent || levels == 0)
        return;
    add_branch(node->parent, levels - 1, false, unicode, out);
    buffer_add_text(out, pieces[unicode][own][node->next_sibling != NULL]);
}

void view_add_branches(const struct node *node, size_t max_depth, bool unicode, struct buffer *out)
{
    add_branch(node, max_depth, true, unicode, out);
}
