/* The cgroups that have slots, with their paths. It is rebuilt from the kernel's maps alone. */
#pragma once

#include "daemon/engine/kernel.h"

struct node {
    struct cgroup_identity *cgroup; /* NULL for a free slot */
    uint64_t removed_ns;
    uint32_t parent, version;
    uint32_t n_children;
    uint32_t row;
    bool included, excluded, stale, closed;
};

struct tree {
    struct node *nodes; /* by slot */
    uint32_t n_slots;
    uint32_t *order; /* the slots in use, parents first */
    uint32_t n_rows, n_removed;
    size_t nodes_capacity, order_capacity;
    uint64_t changes; /* raised by anything that changes the rows of a snapshot but for their counts */
    char *const *include, *const *exclude;
};

void tree_release(struct tree *tree);

/* Catches up with the cgroups that were made, removed and renamed. */
int tree_update(struct tree *tree, struct kernel *kernel);

/* The lists stay the caller's. */
void tree_set_filter(struct tree *tree, char *const *include, char *const *exclude);

static inline bool node_is_hidden(const struct node *node)
{
    return node->excluded || !node->included;
}

/*
 * Marks as closed the removed cgroups that are beyond the newest `n_kept` or older than `before_ns`, and
 * lists their slots, children first. The caller frees the list.
 */
int tree_close_removed(struct tree *tree, uint32_t n_kept, uint64_t before_ns, uint32_t **slots,
                       size_t *n_slots);

void tree_drop_closed(struct tree *tree);
