/* A profile, and maybe a base to compare it with, as one sorted tree without labels. Text outputs walk it. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/stacks/stacks.h"

enum side {
    SIDE_MAIN,
    SIDE_BASE,
    SIDE_COUNT,
};

struct call {
    uint32_t frame, depth;
    uint64_t self[SIDE_COUNT], total[SIDE_COUNT];
};

struct calltree {
    const struct stacks *sides[SIDE_COUNT]; /* the base may be NULL */
    struct stacks *joined;                  /* has the frames */
    struct call *calls; /* the root, then each call before its callees, which are sorted by name */
    size_t count;
};

/* With `by_name`, functions of one name are one frame, whatever their files. */
int calltree_build(struct calltree *tree, const struct stacks *stacks, const struct stacks *base,
                   bool by_name);
void calltree_release(struct calltree *tree);

/* "1200 samples, 12.1 s of cpu in 10.0 s, 0.4% unfinished", fit for a terminal. */
void calltree_describe(const struct calltree *tree, enum side side, struct buffer *out);

/* The outputs. A failed allocation is marked in `out`. */
void calltree_folded(const struct calltree *tree, struct buffer *out);
void calltree_summary(const struct calltree *tree, struct buffer *out);
void calltree_html(const struct calltree *tree, struct buffer *out);
