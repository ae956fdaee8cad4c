#include "lib/stacks/calltree.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/stacks/tables.h"

/* A stack of the joined profile, on its way into the tree. */
struct node {
    struct call call;
    uint32_t size; /* of its subtree, without stacks that have no weight */
    uint32_t next; /* where its next callee goes */
};

static int join(struct stacks *joined, struct node *nodes, const struct stacks *from, enum side side,
                bool by_name)
{
    AUTO(freep) int *frames = calloc(from->frames.count, sizeof *frames);
    AUTO(freep) int *stacks = calloc(from->stacks.count, sizeof *stacks);
    if (!frames || !stacks)
        return -ENOMEM;
    for (size_t i = 0; i < from->frames.count; i++) {
        struct frame frame = stacks_frame_of(from, i);
        frames[i] = stacks_frame(joined, by_name ? &(struct frame){frame.name} : &frame);
    }
    for (size_t i = 1; i < from->stacks.count; i++) {
        const struct stack_row *row = stacks_stack_row(from, i);
        stacks[i] = stacks_push(joined, stacks[row->caller], frames[row->frame]);
        if (stacks[i] < 0)
            return stacks[i];
    }
    for (size_t i = 0; i < from->samples.count; i++)
        nodes[stacks[stacks_sample_row(from, i)->stack]].call.self[side] += from->weights[i];
    return 0;
}

/* Fills in totals and sizes, and lists the stacks that have weight, but for the root. */
static size_t add_up(const struct stacks *joined, struct node *nodes, uint32_t *weighty)
{
    size_t count = 0;
    for (size_t i = joined->stacks.count; i-- > 0;) {
        const struct stack_row *row = stacks_stack_row(joined, i);
        struct call *call = &nodes[i].call;
        call->frame = row->frame;
        call->depth = row->depth;
        for (int side = 0; side < SIDE_COUNT; side++)
            call->total[side] += call->self[side];
        if (i == STACKS_ROOT || !(call->total[SIDE_MAIN] | call->total[SIDE_BASE]))
            continue;
        for (int side = 0; side < SIDE_COUNT; side++)
            nodes[row->caller].call.total[side] += call->total[side];
        nodes[row->caller].size += ++nodes[i].size;
        weighty[count++] = i;
    }
    return count;
}

static int compare_stacks(const void *left, const void *right, void *joined)
{
    const struct stack_row *a = stacks_stack_row(joined, *(const uint32_t *)left);
    const struct stack_row *b = stacks_stack_row(joined, *(const uint32_t *)right);
    if (a->caller != b->caller)
        return a->caller < b->caller ? -1 : 1;
    struct frame one = stacks_frame_of(joined, a->frame), other = stacks_frame_of(joined, b->frame);
    return strcmp(one.name, other.name) ?: strcmp(one.file, other.file) ?: (int)one.kind - (int)other.kind;
}

int calltree_build(struct calltree *tree, const struct stacks *stacks, const struct stacks *base,
                   bool by_name)
{
    size_t most = stacks->stacks.count + (base ? base->stacks.count : 0);
    AUTO(stacks_freep) struct stacks *joined = stacks_new(&stacks->info);
    AUTO(freep) struct node *nodes = calloc(most, sizeof *nodes);
    AUTO(freep) uint32_t *order = calloc(most, sizeof *order);
    if (!joined || !nodes || !order || join(joined, nodes, stacks, SIDE_MAIN, by_name) < 0 ||
        (base && join(joined, nodes, base, SIDE_BASE, by_name) < 0))
        return -ENOMEM;

    size_t count = add_up(joined, nodes, order);
    struct call *calls = calloc(count + 1, sizeof *calls);
    if (!calls)
        return -ENOMEM;
    qsort_r(order, count, sizeof *order, compare_stacks, joined);
    calls[0] = nodes[STACKS_ROOT].call;
    nodes[STACKS_ROOT].next = 1;
    for (size_t i = 0; i < count; i++) {
        struct node *node = &nodes[order[i]], *caller = &nodes[stacks_stack_row(joined, order[i])->caller];
        calls[caller->next] = node->call;
        node->next = caller->next + 1;
        caller->next += node->size;
    }
    *tree = (struct calltree){{stacks, base}, TAKE(joined), calls, count + 1};
    return 0;
}

void calltree_release(struct calltree *tree)
{
    stacks_free(tree->joined);
    free(tree->calls);
}

void calltree_describe(const struct calltree *tree, enum side side, struct buffer *out)
{
    const struct stacks *stacks = tree->sides[side];
    const struct stacks_info *info = &stacks->info;
    if (info->period)
        buffer_printf(out, "%" PRIu64 " sample%s, ", stacks->total, stacks->total == 1 ? "" : "s");
    double amount = (double)stacks->total * (double)MAX(info->period, 1);
    if (strcmp(info->unit, "nanoseconds") == 0)
        buffer_printf(out, "%s of ", units_duration(amount).text);
    else
        buffer_printf(out, "%s ", units_count(amount).text);
    text_add_printable(out, info->type, strlen(info->type));
    if (info->duration_ns)
        buffer_printf(out, " in %s", units_duration((double)info->duration_ns).text);
    if (stacks->total)
        buffer_printf(out, "; %.1f%% of stacks unfinished",
                      100.0 * (double)stacks->unfinished / (double)stacks->total);
}
