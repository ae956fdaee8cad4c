/* What a trace unit saw, one step at a time, in the same terms for every protocol. */
#pragma once

#include "lib/coresight/gap.h"
#include "lib/coresight/tasks.h"

enum branch_kind {
    BRANCH_NONE,
    BRANCH_JUMP,
    BRANCH_CONDITIONAL,
    BRANCH_CALL,
    BRANCH_RETURN,
    BRANCH_SYSCALL,
    BRANCH_EXCEPTION,
    BRANCH_INTERRUPT,
    BRANCH_SYSCALL_RETURN,
    BRANCH_EXCEPTION_RETURN,
    BRANCH_TRACE_START,
    BRANCH_TRACE_END,
    BRANCH_KINDS,
};

enum step_type {
    STEP_RANGE,     /* instructions ran from `start` up to `end`, and the last one took `branch`, if any */
    STEP_EXCEPTION, /* `branch` is its kind; an entry would return to `start`, or 0 if that is not known */
    STEP_NO_IMAGE,  /* the code at `start` cannot be read */
    STEP_BREAK,     /* tracing stopped, because of `gap` or on purpose */
    STEP_TASK,      /* from here on, `task` runs; NULL after a fragment */
};

enum instruction_set {
    SET_A64,
    SET_A32,
    SET_T32,
};

struct step {
    uint8_t type, branch, gap, set : 2, last_size : 3;
    uint32_t count; /* of instructions */
    uint64_t start, end;
    uint64_t timestamp; /* the latest before it, or 0 */
    union {
        const struct code_mapping *mapping; /* of `start` */
        const struct task *task;
    };
};

static inline bool step_is_execution(const struct step *step)
{
    return step->type == STEP_RANGE || step->type == STEP_EXCEPTION;
}

static inline uint64_t step_last(const struct step *step)
{
    return step->end - step->last_size;
}

/* The address `count` instructions on, within a range. A Thumb instruction's first half tells its size. */
static inline uint64_t step_advance(const struct step *step, uint64_t address, uint64_t count)
{
    if (step->set != SET_T32)
        return address + 4 * count;
    for (size_t size = 0; count > 0; count--) {
        const uint8_t *bytes = code_bytes(step->mapping, address, &size);
        address += bytes && size >= 2 && bytes[1] >= 0xe8 ? 4 : 2;
    }
    return address;
}
