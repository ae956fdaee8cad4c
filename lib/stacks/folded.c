/* One line per stack: "main;parse;read 12", or, with a base, "main;parse;read BASE MAIN". */

#include <math.h>

#include "lib/base/text.h"
#include "lib/stacks/calltree.h"
#include "lib/stacks/tables.h"

/* The format has no escapes, and Rust's and Java's names hold semicolons. */
static void add_name(struct buffer *path, const char *name)
{
    size_t start = path->size;
    text_add_printable(path, name, strlen(name));
    for (size_t i = start; i < path->size; i++)
        if (path->data[i] == ';')
            path->data[i] = ':';
}

/* Profiles taken at different rates are counted in samples of the main one. */
static uint64_t base_weight(const struct calltree *tree, uint64_t weight)
{
    long double scale = (long double)MAX(tree->sides[SIDE_BASE]->info.period, 1) /
                        (long double)MAX(tree->sides[SIDE_MAIN]->info.period, 1);
    return (uint64_t)fminl(roundl((long double)weight * scale), INT64_MAX);
}

void calltree_folded(const struct calltree *tree, struct buffer *out)
{
    AUTO(buffer_release) struct buffer path = {0};
    AUTO(freep) size_t *ends = calloc(STACKS_DEPTH_MAX + 1, sizeof *ends);
    for (size_t i = 0; ends && i < tree->count; i++) {
        const struct call *call = &tree->calls[i];
        path.size = call->depth ? ends[call->depth - 1] : 0;
        if (call->depth > 1)
            buffer_add_char(&path, ';');
        add_name(&path, call->depth ? stacks_frame_of(tree->joined, call->frame).name : "[no stack]");
        if (call->depth)
            ends[call->depth] = path.size;
        if (path.failed || !(call->self[SIDE_MAIN] | call->self[SIDE_BASE]))
            continue;

        buffer_add(out, path.data, path.size);
        buffer_add_char(out, ' ');
        if (tree->sides[SIDE_BASE]) {
            buffer_add_decimal(out, base_weight(tree, call->self[SIDE_BASE]));
            buffer_add_char(out, ' ');
        }
        buffer_add_decimal(out, call->self[SIDE_MAIN]);
        buffer_add_char(out, '\n');
    }
    out->failed |= !ends || path.failed;
}
