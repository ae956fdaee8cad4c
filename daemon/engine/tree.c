#include "daemon/engine/tree.h"

#include <fnmatch.h>

#include "daemon/engine/slots.h"

void tree_release(struct tree *tree)
{
    for (uint32_t slot = 0; slot < tree->n_slots; slot++)
        cgroup_identity_unref(tree->nodes[slot].cgroup);
    free(tree->nodes);
    free(tree->order);
    *tree = (struct tree){0};
}

static bool matches_any(char *const *globs, const char *path)
{
    for (; globs && *globs; globs++)
        if (fnmatch(*globs, path, FNM_NOESCAPE) == 0)
            return true;
    return false;
}

/* What a pattern says of a cgroup holds for its descendants too. */
static void apply_filter(const struct tree *tree, struct node *node)
{
    const struct node *parent = node->cgroup->depth > 0 ? &tree->nodes[node->parent] : NULL;
    const char *path = node->cgroup->text;
    node->included =
        !tree->include || !*tree->include || (parent && parent->included) || matches_any(tree->include, path);
    node->excluded = (parent && parent->excluded) || matches_any(tree->exclude, path);
}

void tree_set_filter(struct tree *tree, char *const *include, char *const *exclude)
{
    tree->include = include;
    tree->exclude = exclude;
    for (uint32_t row = 0; row < tree->n_rows; row++)
        apply_filter(tree, &tree->nodes[tree->order[row]]);
    tree->changes++;
}

static int name_node(struct tree *tree, const struct kernel *kernel, uint32_t slot)
{
    struct node *node = &tree->nodes[slot];
    uint32_t version = KERNEL_READ(kernel->slots[slot].version);
    AUTO(buffer_release) struct buffer name = {0};
    int r = slots_read_name(kernel, slot, &name);
    if (r < 0)
        return r;
    const struct cgroup_identity *parent = slot == SLOT_ROOT ? NULL : tree->nodes[node->parent].cgroup;
    struct cgroup_identity *cgroup = cgroup_identity_new(parent, kernel->slots[slot].id, name.data);
    if (!cgroup)
        return -ENOMEM;
    cgroup_identity_unref(node->cgroup);
    node->cgroup = cgroup;
    node->version = version;
    apply_filter(tree, node);
    tree->changes++;
    return 0;
}

/* Leaves a slot for later if it, or an ancestor, is only just being given out. */
static int add_node(struct tree *tree, const struct kernel *kernel, uint32_t slot)
{
    if (slot >= tree->n_slots || !__atomic_load_n(&kernel->slots[slot].id, __ATOMIC_ACQUIRE))
        return -EAGAIN;
    uint32_t parent = kernel->slots[slot].parent;
    int r = 0;
    if (slot != SLOT_ROOT && (parent >= tree->n_slots || !tree->nodes[parent].cgroup))
        r = add_node(tree, kernel, parent);
    if (r < 0)
        return r;

    tree->nodes[slot] = (struct node){.parent = parent, .row = tree->n_rows};
    if ((r = name_node(tree, kernel, slot)) < 0)
        return r == -ENOENT ? -EAGAIN : r;
    tree->order[tree->n_rows++] = slot;
    tree->nodes[parent].n_children += slot != SLOT_ROOT;
    return 0;
}

static int rename_nodes(struct tree *tree, const struct kernel *kernel)
{
    int r = 0;
    for (uint32_t row = 1; row < tree->n_rows; row++) {
        struct node *node = &tree->nodes[tree->order[row]];
        node->stale = node->stale || tree->nodes[node->parent].stale;
    }
    for (uint32_t row = 1; r == 0 && row < tree->n_rows; row++) {
        struct node *node = &tree->nodes[tree->order[row]];
        if (node->stale && (r = name_node(tree, kernel, tree->order[row])) == 0)
            node->stale = false;
    }
    return r;
}

static int grow(struct tree *tree, struct kernel *kernel)
{
    uint32_t n_slots;
    int r = slots_count(kernel, tree->n_slots, &n_slots);
    r = r ?: array_reserve(&tree->nodes, &tree->nodes_capacity, n_slots, sizeof *tree->nodes);
    r = r ?: array_reserve(&tree->order, &tree->order_capacity, n_slots, sizeof *tree->order);
    if (r < 0)
        return r;
    memset(tree->nodes + tree->n_slots, 0, (n_slots - tree->n_slots) * sizeof *tree->nodes);
    tree->n_slots = n_slots;
    return 0;
}

static int compare_ids(const void *a, const void *b, void *context)
{
    const struct slot_info *slots = context;
    uint64_t first = slots[*(const uint32_t *)a].id, second = slots[*(const uint32_t *)b].id;
    return (first > second) - (first < second);
}

/* In the order of their making, so that a cgroup and its children come before the next of its path. */
static int add_new_nodes(struct tree *tree, const struct kernel *kernel)
{
    AUTO(freep) uint32_t *slots = NULL;
    size_t n_slots = 0, capacity = 0;
    for (uint32_t slot = SLOT_ROOT; slot < tree->n_slots; slot++) {
        if (tree->nodes[slot].cgroup || !KERNEL_READ(kernel->slots[slot].id))
            continue;
        if (array_reserve(&slots, &capacity, n_slots + 1, sizeof *slots) < 0)
            return -ENOMEM;
        slots[n_slots++] = slot;
    }
    if (slots)
        qsort_r(slots, n_slots, sizeof *slots, compare_ids, kernel->slots);
    for (size_t i = 0; i < n_slots; i++) {
        int r = tree->nodes[slots[i]].cgroup ? 0 : add_node(tree, kernel, slots[i]);
        if (r < 0 && r != -EAGAIN)
            return r;
    }
    return 0;
}

int tree_update(struct tree *tree, struct kernel *kernel)
{
    int r = grow(tree, kernel) ?: add_new_nodes(tree, kernel);
    if (r < 0)
        return r;
    bool renamed = false;
    for (uint32_t row = 0; row < tree->n_rows; row++) {
        uint32_t slot = tree->order[row];
        struct node *node = &tree->nodes[slot];
        const struct slot_info *info = &kernel->slots[slot];
        node->stale = node->stale || node->version != KERNEL_READ(info->version);
        renamed = renamed || node->stale;
        if (!node->removed_ns && (node->removed_ns = KERNEL_READ(info->removed_ns))) {
            tree->n_removed++;
            tree->changes++;
        }
    }
    return renamed ? rename_nodes(tree, kernel) : 0;
}

static int compare_removal(const void *a, const void *b, void *context)
{
    const struct node *nodes = context, *first = &nodes[*(const uint32_t *)a],
                      *second = &nodes[*(const uint32_t *)b];
    if (first->removed_ns != second->removed_ns)
        return first->removed_ns < second->removed_ns ? -1 : 1;
    return first->row > second->row ? -1 : 1;
}

int tree_close_removed(struct tree *tree, uint32_t n_kept, uint64_t before_ns, uint32_t **slots,
                       size_t *n_slots)
{
    uint32_t *removed = calloc(tree->n_removed + 1, sizeof *removed), n_removed = 0;
    if (!removed)
        return -ENOMEM;
    for (uint32_t row = 1; row < tree->n_rows; row++)
        if (tree->nodes[tree->order[row]].removed_ns)
            removed[n_removed++] = tree->order[row];
    qsort_r(removed, n_removed, sizeof *removed, compare_removal, tree->nodes);

    size_t n_closed = 0;
    for (uint32_t i = 0; i < n_removed; i++) {
        struct node *node = &tree->nodes[removed[i]];
        if (node->n_children > 0 || (n_removed - n_closed <= n_kept && node->removed_ns >= before_ns))
            continue;
        node->closed = true;
        tree->nodes[node->parent].n_children--;
        removed[n_closed++] = removed[i];
    }
    *slots = removed;
    *n_slots = n_closed;
    return 0;
}

void tree_drop_closed(struct tree *tree)
{
    uint32_t n_rows = 0;
    for (uint32_t row = 0; row < tree->n_rows; row++) {
        struct node *node = &tree->nodes[tree->order[row]];
        if (node->closed) {
            cgroup_identity_unref(node->cgroup);
            *node = (struct node){0};
            tree->n_removed--;
        } else {
            node->row = n_rows;
            tree->order[n_rows++] = tree->order[row];
        }
    }
    tree->n_rows = n_rows;
    tree->changes++;
}
