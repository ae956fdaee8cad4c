/*
 * A symbolised stack profile: interned frames, a tree of stacks, and a weight for each pair of a stack and a
 * set of labels. Frames, stacks and label sets are small numbers that belong to one profile; the functions
 * that return one return a negative errno instead if they fail. Names are bytes, which each output escapes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/basics.h"

#define STACKS_ROOT 0       /* the empty stack */
#define STACKS_NO_LABELS 0  /* the empty label set */
#define STACKS_UNFINISHED 0 /* the frame "[unfinished]", which stands for callers that could not be found */

#define STACKS_DEPTH_MAX 4096
#define STACKS_LABELS_MAX 32 /* in a set */
#define STACKS_EXTRA_LABELS 8

enum frame_kind {
    FRAME_USER,
    FRAME_KERNEL,
    FRAME_JIT,
    FRAME_MARK, /* no function: a process's name, say, or STACKS_UNFINISHED */
};

struct frame {
    const char *name;
    const char *file; /* the binary; NULL is "" */
    enum frame_kind kind;
};

/* Such as cgroup, unit and pod. One whose value is NULL or "" is left out. */
struct label {
    const char *key, *value;
};

/* What the weights mean. The names are pprof's. */
struct stacks_info {
    char type[64];        /* "cpu", "off-cpu", "instructions", an event's name */
    char unit[16];        /* "nanoseconds" or "count" */
    uint64_t period;      /* if not 0, weights are numbers of samples, each worth this many units */
    uint64_t start_ns;    /* since the epoch, or 0 */
    uint64_t duration_ns; /* or 0 */
    char title[256];      /* what was profiled */
};

struct stacks;

/* NULL if out of memory. */
struct stacks *stacks_new(const struct stacks_info *info);
void stacks_free(struct stacks *stacks);
DEFINE_CLEANUP(struct stacks *, stacks_free)

/* May be changed at any time. */
struct stacks_info *stacks_info(const struct stacks *stacks);

int stacks_frame(struct stacks *stacks, const struct frame *frame);
int stacks_labels(struct stacks *stacks, const struct label *labels, size_t count);

/*
 * The stack in which `caller` has called `frame`: build from STACKS_ROOT towards the leaf. A negative
 * argument is returned as it is, here and by stacks_add(), so a chain of calls needs one check. A stack that
 * is STACKS_DEPTH_MAX deep stays so: its leaf is replaced.
 */
int stacks_push(struct stacks *stacks, int caller, int frame);

/* -EOVERFLOW if the profile's total would pass INT64_MAX. */
int stacks_add(struct stacks *stacks, int stack, int labels, uint64_t weight);

/*
 * Adds all samples of `from`, and leaves the info alone. `keep` may be NULL; it is asked once per label set.
 */
int stacks_merge(struct stacks *into, const struct stacks *from,
                 bool (*keep)(const struct label *labels, size_t count, void *context), void *context);

/* Calls `extend` for each label set but the empty one. It fills `extra`, which has room for
 * STACKS_EXTRA_LABELS, and returns how many to add to the set. -EEXIST if two sets become the same. A failure
 * changes nothing. */
int stacks_extend_labels(struct stacks *stacks,
                         size_t (*extend)(const struct label *labels, size_t count, struct label *extra,
                                          void *context),
                         void *context);

/* The weight of all stacks, and of those that hold STACKS_UNFINISHED. */
uint64_t stacks_total(const struct stacks *stacks);
uint64_t stacks_unfinished(const struct stacks *stacks);

/* The heap memory that the profile holds. */
size_t stacks_bytes(const struct stacks *stacks);
