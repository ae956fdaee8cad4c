/* Turns steps into branches and instruction samples. */
#pragma once

#include "lib/coresight/fragments.h"
#include "lib/coresight/step.h"

enum sample_type {
    SAMPLE_BRANCH,
    SAMPLE_INSTRUCTION, /* at `from` */
    SAMPLE_GAP,         /* one that no branch leads into or out of; `to` is the unreadable code, if any */
};

struct place {
    uint64_t address; /* 0 for what lies outside the trace */
    const struct code_mapping *mapping;
};

struct sample {
    enum sample_type type;
    enum branch_kind kind;
    enum gap gap; /* that the branch leads into, over or out of; since the last instruction sample */
    const struct task *task;
    int cpu;
    uint64_t time_ns, timestamp; /* either may be 0 */
    struct place from, to;
};

struct sample_options {
    unsigned kinds;  /* of branches, as bits */
    uint64_t period; /* in instructions of one thread, or 0 for no instruction samples */
    void (*take)(void *context, const struct sample *sample);
    void *context;
};

struct samples;

/* NULL if out of memory. */
struct samples *samples_new(const struct recording *recording, const struct sample_options *options);
void samples_free(struct samples *samples);
DEFINE_CLEANUP(struct samples *, samples_free)

int samples_add(struct samples *samples, const struct fragment *fragment, const struct step *steps,
                size_t count);
