/* Which cgroups are shown, in what order and under what name. */
#pragma once

#include "cli/top/columns.h"

struct view {
    bool tree; /* with totals; the flat view has each cgroup's own counts */
    bool reversed, hide_idle;
    char sort_key[256]; /* empty for the first column */
    char search[256];

    /* Set by view_update(), and valid until the model reads another reply. */
    struct column columns[COLUMNS_MAX];
    size_t n_columns, sort_column;
    struct node **lines, **sorted;
    size_t n_lines, lines_capacity, sorted_capacity;
    size_t n_living, n_active;
};

/* -ENOENT if no column has the sort key; it is then sorted by the first. */
int view_update(struct view *view, const struct model *model);
void view_release(struct view *view);

static inline enum scope view_scope(const struct view *view)
{
    return view->tree ? SCOPE_TOTAL : SCOPE_SELF;
}

/* Appends, safe for a terminal, "NAMESPACE/POD/CONTAINER" or as much as applies, if the cgroup is the top of
 * one. A tree does not repeat the pod. */
bool view_add_title(const struct view *view, const struct node *node, struct buffer *out);

/* Appends, safe for a terminal, the path; in a tree, its part below the parent. */
void view_add_path(const struct view *view, const struct node *node, struct buffer *out);

/* Appends the lines that lead to a node of the tree, for at most `max_depth` levels. */
void view_add_branches(const struct node *node, size_t max_depth, bool unicode, struct buffer *out);
