/* The hottest functions, or those whose share changed most. */

#include <math.h>

#include "lib/base/text.h"
#include "lib/stacks/calltree.h"
#include "lib/stacks/tables.h"

#define ROW_COUNT 25
#define FILE_WIDTH_MAX 24

struct function {
    uint32_t frame;
    size_t outermost;                           /* its outermost call on the path in hand, if it is on it */
    double self[SIDE_COUNT], total[SIDE_COUNT]; /* in per cent */
};

static double percent(const struct calltree *tree, enum side side, uint64_t weight)
{
    return weight ? 100.0 * (double)weight / (double)tree->calls[0].total[side] : 0;
}

/* A recursive function counts once per stack. `path` holds the calls that lead to the one in hand. */
static void add_up(const struct calltree *tree, struct function *functions, size_t *path)
{
    for (size_t i = 1; i < tree->count; i++) {
        const struct call *call = &tree->calls[i];
        struct function *function = &functions[call->frame];
        path[call->depth] = i;
        uint32_t depth = tree->calls[function->outermost].depth;
        bool recursive = function->outermost && depth < call->depth && path[depth] == function->outermost;
        if (!recursive)
            function->outermost = i;
        function->frame = call->frame;
        for (int side = 0; side < SIDE_COUNT; side++) {
            function->self[side] += percent(tree, side, call->self[side]);
            function->total[side] += recursive ? 0 : percent(tree, side, call->total[side]);
        }
    }
}

static double change(const double shares[SIDE_COUNT])
{
    return shares[SIDE_MAIN] - shares[SIDE_BASE];
}

static int compare_functions(const void *left, const void *right, void *joined)
{
    const struct function *a = left, *b = right;
    double order = fabs(change(b->self)) - fabs(change(a->self));
    if (order == 0)
        order = fabs(change(b->total)) - fabs(change(a->total));
    if (order != 0)
        return order < 0 ? -1 : 1;
    return strcmp(stacks_frame_of(joined, a->frame).name, stacks_frame_of(joined, b->frame).name);
}

/* Moves the functions worth a row to the front. Marks are no functions, unless stacks end in them. */
static size_t choose(const struct calltree *tree, struct function *functions)
{
    size_t count = 0;
    for (size_t i = 0; i < tree->joined->frames.count; i++)
        if (functions[i].outermost && (stacks_frame_row(tree->joined, i)->kind != FRAME_MARK ||
                                       functions[i].self[SIDE_MAIN] + functions[i].self[SIDE_BASE] > 0))
            functions[count++] = functions[i];
    qsort_r(functions, count, sizeof *functions, compare_functions, tree->joined);
    return count;
}

static void add_heading(const struct calltree *tree, enum side side, const char *lead, struct buffer *out)
{
    const char *title = tree->sides[side]->info.title;
    buffer_add_text(out, lead);
    text_add_printable(out, title, strlen(title));
    buffer_add_text(out, *title ? ": " : "");
    calltree_describe(tree, side, out);
    buffer_add_char(out, '\n');
}

static const char *file_of(const struct calltree *tree, const struct function *function)
{
    return basename(stacks_frame_of(tree->joined, function->frame).file);
}

static void add_row(const struct calltree *tree, const struct function *function, int width,
                    struct buffer *out)
{
    if (tree->sides[SIDE_BASE])
        buffer_printf(out, "%6.1f%% %6.1f%% %+7.1f %+7.1f  ", function->self[SIDE_BASE],
                      function->self[SIDE_MAIN], change(function->self), change(function->total));
    else
        buffer_printf(out, "%6.1f%% %6.1f%%  ", function->self[SIDE_MAIN], function->total[SIDE_MAIN]);
    const char *file = file_of(tree, function), *name = stacks_frame_of(tree->joined, function->frame).name;
    text_add_printable(out, file, strlen(file));
    buffer_printf(out, "%*s  ", MAX(width - (int)strlen(file), 0), "");
    text_add_printable(out, name, strlen(name));
    buffer_add_char(out, '\n');
}

void calltree_summary(const struct calltree *tree, struct buffer *out)
{
    AUTO(freep) struct function *functions = calloc(tree->joined->frames.count, sizeof *functions);
    AUTO(freep) size_t *path = calloc(STACKS_DEPTH_MAX + 1, sizeof *path);
    if (!functions || !path) {
        out->failed = true;
        return;
    }
    add_up(tree, functions, path);
    size_t count = choose(tree, functions), rows = MIN(count, ROW_COUNT);

    bool compared = tree->sides[SIDE_BASE];
    if (compared)
        add_heading(tree, SIDE_BASE, "Before: ", out);
    add_heading(tree, SIDE_MAIN, compared ? "After:  " : "", out);
    if (count == 0)
        return;

    int width = sizeof "BINARY" - 1;
    for (size_t i = 0; i < rows; i++)
        width = MAX(width, (int)strnlen(file_of(tree, &functions[i]), FILE_WIDTH_MAX));
    buffer_printf(out, "\n%s   TOTAL  %-*s  FUNCTION\n", compared ? " BEFORE   AFTER    SELF" : "   SELF",
                  width, "BINARY");
    for (size_t i = 0; i < rows; i++)
        add_row(tree, &functions[i], width, out);
    if (count > rows)
        buffer_printf(out, "(and %zu more)\n", count - rows);
}
