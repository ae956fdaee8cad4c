/*
 * Chooses the calls of a function graph to show. The kernel can do that too, but its settings for it are
 * shared by all instances.
 */
#pragma once

#include <stdbool.h>

/* What the patterns say of a function. */
enum graph_mark {
    GRAPH_ROOT = 1,  /* shown with all that it calls */
    GRAPH_MUTED = 2, /* hidden with all that it calls */
};

struct graph_filter {
    bool has_roots;
    int max_depth; /* 0 for none */
};

/* One for each thread. Depths are counted from 1, so that zeroed is outside of both. */
struct graph_position {
    int root, muted;
};

/* Each returns the call's depth below its root, or -1 if it is hidden. Records may have been lost between two
 * calls. */
static inline int graph_visible_depth(const struct graph_filter *filter, const struct graph_position *at,
                                      int depth)
{
    if (at->muted || (filter->has_roots && !at->root))
        return -1;
    depth -= at->root ? at->root - 1 : 0;
    return filter->max_depth && depth >= filter->max_depth ? -1 : depth;
}

static inline void graph_leave(struct graph_position *at, int depth)
{
    if (depth < at->root)
        at->root = 0;
    if (depth < at->muted)
        at->muted = 0;
}

static inline int graph_enter(const struct graph_filter *filter, struct graph_position *at, int depth,
                              unsigned marks)
{
    graph_leave(at, depth);
    if (!at->muted && marks & GRAPH_MUTED)
        at->muted = depth + 1;
    if (!at->muted && !at->root && marks & GRAPH_ROOT)
        at->root = depth + 1;
    return graph_visible_depth(filter, at, depth);
}

static inline int graph_exit(const struct graph_filter *filter, struct graph_position *at, int depth)
{
    graph_leave(at, depth + 1);
    int visible = graph_visible_depth(filter, at, depth);
    graph_leave(at, depth);
    return visible;
}
