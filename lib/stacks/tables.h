/* The inside of a profile, for its outputs. */
#pragma once

#include "lib/stacks/intern.h"
#include "lib/stacks/stacks.h"

/* Names, files, keys and values are numbers of strings. String 0 is "". */
struct frame_row {
    uint32_t name, file, kind;
};

/* A caller has a lower number than its callees. */
struct stack_row {
    uint32_t caller, frame;
    uint16_t depth, unfinished;
};

struct label_row {
    uint32_t key, value;
};

struct sample_row {
    uint32_t stack, labels;
};

struct stacks {
    struct stacks_info info;
    struct intern strings, frames, stacks, label_sets, samples;
    uint64_t *weights; /* of each sample */
    size_t weight_capacity;
    uint64_t total, unfinished;
};

static inline const char *stacks_string(const struct stacks *stacks, size_t string)
{
    return intern_key(&stacks->strings, string);
}

static inline const struct frame_row *stacks_frame_row(const struct stacks *stacks, size_t frame)
{
    return intern_key(&stacks->frames, frame);
}

static inline const struct stack_row *stacks_stack_row(const struct stacks *stacks, size_t stack)
{
    return intern_key(&stacks->stacks, stack);
}

static inline const struct sample_row *stacks_sample_row(const struct stacks *stacks, size_t sample)
{
    return intern_key(&stacks->samples, sample);
}

static inline const struct label_row *stacks_label_rows(const struct stacks *stacks, size_t set,
                                                        size_t *count)
{
    *count = intern_size(&stacks->label_sets, set) / sizeof(struct label_row);
    return intern_key(&stacks->label_sets, set);
}

static inline struct frame stacks_frame_of(const struct stacks *stacks, size_t frame)
{
    const struct frame_row *row = stacks_frame_row(stacks, frame);
    return (struct frame){stacks_string(stacks, row->name), stacks_string(stacks, row->file), row->kind};
}
