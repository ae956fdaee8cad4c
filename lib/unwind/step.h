/*
 * Unwind rules, and the step from a frame to its caller. The BPF sampler and the daemon compile this same
 * code, so either can carry on where the other stopped.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* Registers have their DWARF numbers. Three are followed from frame to frame: the stack pointer, the frame
 * pointer, and the one that the dynamic linker and others keep a frame's address in. */
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define UNWIND_ARM64 1
#define UNWIND_SP 31
#define UNWIND_FP 29
#define UNWIND_BASE 19
#define UNWIND_RA 30
/* Where the kernel saves registers for a signal handler, from the stack pointer that it returns with. */
#define UNWIND_SIGNAL_SLOT(number) (312 + 8 * (number))
#define UNWIND_SIGNAL_PC UNWIND_SIGNAL_SLOT(32)
#else
#define UNWIND_ARM64 0
#define UNWIND_SP 7
#define UNWIND_FP 6
#define UNWIND_BASE 3
#define UNWIND_RA 16
#define UNWIND_SIGNAL_SLOT(number) ((number) == UNWIND_SP ? 160 : (number) == UNWIND_FP ? 120 : 128)
#define UNWIND_SIGNAL_PC 168
#endif

#define UNWIND_REGISTERS 32

enum unwind_kind {
    UNWIND_NO_TABLE,  /* JIT code, or a file without .eh_frame: follow the frame pointer */
    UNWIND_GAP,       /* code that its file's table leaves out */
    UNWIND_OUTERMOST, /* the entry point of a process or thread */
    UNWIND_OFFSET,    /* CFA = register + offset */
    UNWIND_INDIRECT,  /* CFA = *(register + offset) + addend */
    UNWIND_PLT,       /* CFA = register + offset, and 8 more from byte `addend` of each 16 on */
    UNWIND_SIGNAL,    /* the return from a signal handler */
    UNWIND_UNSUPPORTED,
};

/* How a caller's register is found. */
enum unwind_place {
    UNWIND_UNCHANGED,
    UNWIND_AT_CFA,      /* at an offset from the CFA */
    UNWIND_AT_FP,       /* at an offset from the frame pointer */
    UNWIND_IN_REGISTER, /* the offset is a register's number */
};

/* The CFA is the caller's stack pointer. */
struct unwind_rule {
    __s32 cfa_offset;
    __s16 addend, ra_offset, fp_offset, base_offset;
    __u8 kind, cfa_register;
    __u16 ra_place : 4, fp_place : 4, base_place : 8; /* without padding, so that rules compare as bytes */
};

/*
 * Rules are made only for code that is seen to run, a block of the file at a time. A block has a chain of
 * tables, each beginning where the last ends; nearly always there is just one.
 */
#define UNWIND_BLOCK 2048
#define UNWIND_ROWS 64
#define UNWIND_CHAIN_MAX 16

struct unwind_table {
    __u16 end;                 /* like `starts`, an offset into the block */
    __u16 starts[UNWIND_ROWS]; /* rising; those of unused rows are UNWIND_BLOCK */
    struct unwind_rule rules[UNWIND_ROWS];
};

struct unwind_state {
    __u64 registers[UNWIND_REGISTERS];
    __u64 pc;
    __u64 stack_start; /* the stack pointer that the process began with */
    __u32 known;       /* a bit for each register */
    bool interrupted;  /* `pc` is the next instruction to run, and not a return address */
    bool chained;      /* the last step followed the frame pointer */
};

enum unwind_result {
    UNWIND_MORE,
    UNWIND_FINISHED,
    UNWIND_FAILED,
};

#define UNWIND_INLINE static inline __attribute__((always_inline, unused))

/* Keeps the compiler from dropping a bound that it can prove, and the BPF verifier cannot. */
#define UNWIND_OPAQUE(value) __asm__("" : "+r"(value))

/* An includer that calls unwind_step() defines UNWIND_WALKER, and these. */
#ifdef UNWIND_WALKER
UNWIND_INLINE bool unwind_read(void *process, __u64 address, __u64 *value);
UNWIND_INLINE bool unwind_is_code(void *process, __u64 address);

/* The address that stands for the frame. A call may be a function's last instruction. */
UNWIND_INLINE __u64 unwind_address(const struct unwind_state *state)
{
    return state->pc - !state->interrupted;
}

UNWIND_INLINE const struct unwind_rule *unwind_find_rule(const struct unwind_table *table, __u32 offset)
{
    /* Without branches, each of which would double the BPF verifier's work. */
    __u64 row = 0;
    for (__u64 step = UNWIND_ROWS / 2; step; step /= 2) {
        __u64 before = (__u64)table->starts[(row + step) % UNWIND_ROWS] - offset - 1;
        UNWIND_OPAQUE(before);
        row += (before >> 63) * step;
        UNWIND_OPAQUE(row);
    }
    return &table->rules[row % UNWIND_ROWS];
}

UNWIND_INLINE bool unwind_register(const struct unwind_state *state, __u64 number, __u64 *value)
{
    UNWIND_OPAQUE(number);
    *value = state->registers[number % UNWIND_REGISTERS];
    return state->known >> number % UNWIND_REGISTERS & 1;
}

/* Leaves `value` alone if the register is unchanged. */
UNWIND_INLINE bool unwind_restore(const struct unwind_state *state, void *process, __u64 cfa, int place,
                                  __s64 offset, __u64 *value)
{
    if (place == UNWIND_UNCHANGED)
        return true;
    if (place == UNWIND_IN_REGISTER)
        return unwind_register(state, offset, value);
    __u64 address = (place == UNWIND_AT_CFA ? cfa : state->registers[UNWIND_FP]) + offset;
    /*
     * GCC leaves the rule of a register in force after its pop, and the stack is copied from its pointer up.
     */
    return unwind_read(process, address, value) || address < state->registers[UNWIND_SP];
}

UNWIND_INLINE enum unwind_result unwind_enter(struct unwind_state *state, __u64 pc, __u64 sp, __u64 fp)
{
    /* Pointer authentication signs return addresses in the bits that no address uses. */
    if (UNWIND_ARM64)
        pc &= state->stack_start >> 42   ? (1ULL << 48) - 1
              : state->stack_start >> 39 ? (1ULL << 42) - 1
                                         : (1ULL << 39) - 1;
    state->pc = pc;
    state->registers[UNWIND_SP] = sp;
    state->registers[UNWIND_FP] = fp;
    state->known = 1U << UNWIND_SP | 1U << UNWIND_FP | 1U << UNWIND_BASE;
    state->interrupted = state->chained = false;
    return UNWIND_MORE;
}

UNWIND_INLINE enum unwind_result unwind_by_rule(struct unwind_state *state, const struct unwind_rule *rule,
                                                void *process)
{
    __u64 cfa, pc = 0, fp = state->registers[UNWIND_FP], base = state->registers[UNWIND_BASE];
    if (!unwind_register(state, rule->cfa_register, &cfa))
        return UNWIND_FAILED;
    cfa += rule->cfa_offset;
    if (rule->kind == UNWIND_INDIRECT) {
        if (!unwind_read(process, cfa, &cfa))
            return UNWIND_FAILED;
        cfa += rule->addend;
    } else if (rule->kind == UNWIND_PLT && (__s64)(state->pc & 15) >= rule->addend) {
        cfa += 8;
    } else if (UNWIND_ARM64 && state->chained && rule->fp_place == UNWIND_AT_CFA) {
        /* A frame record may lie anywhere in its frame, so following one loses the stack pointer. */
        cfa = fp - rule->fp_offset;
    }
    if (!unwind_restore(state, process, cfa, rule->ra_place, rule->ra_offset, &pc) ||
        !unwind_restore(state, process, cfa, rule->fp_place, rule->fp_offset, &fp) ||
        !unwind_restore(state, process, cfa, rule->base_place, rule->base_offset, &base))
        return UNWIND_FAILED;
    state->registers[UNWIND_BASE] = base;
    return unwind_enter(state, pc, cfa, fp);
}

UNWIND_INLINE enum unwind_result unwind_signal(struct unwind_state *state, void *process)
{
    __u64 saved = state->registers[UNWIND_SP], pc, sp, fp;
    /* The handler's frame record leads to one that the kernel puts after the registers. */
    if (UNWIND_ARM64 && state->chained)
        return UNWIND_FAILED;
    if (!unwind_read(process, saved + UNWIND_SIGNAL_PC, &pc) ||
        !unwind_read(process, saved + UNWIND_SIGNAL_SLOT(UNWIND_SP), &sp) ||
        !unwind_read(process, saved + UNWIND_SIGNAL_SLOT(UNWIND_FP), &fp) ||
        !unwind_read(process, saved + UNWIND_SIGNAL_SLOT(UNWIND_BASE), &state->registers[UNWIND_BASE]))
        return UNWIND_FAILED;
    unwind_enter(state, pc, sp, fp);
    state->interrupted = true;
    if (UNWIND_ARM64 &&
        unwind_read(process, saved + UNWIND_SIGNAL_SLOT(UNWIND_RA), &state->registers[UNWIND_RA]))
        state->known |= 1U << UNWIND_RA;
    return UNWIND_MORE;
}

UNWIND_INLINE enum unwind_result unwind_by_frame_pointer(struct unwind_state *state, void *process)
{
    __u64 record = state->registers[UNWIND_FP], pc, fp;
    /* Code without frame pointers may hold 0 there too: only a chain's own end counts. */
    if (record == 0 && state->chained)
        return UNWIND_FINISHED;
    if (record < state->registers[UNWIND_SP] || record % 8 || !unwind_read(process, record, &fp) ||
        !unwind_read(process, record + 8, &pc))
        return UNWIND_FAILED;
    unwind_enter(state, pc, record + 16, fp);
    state->chained = true;
    return UNWIND_MORE;
}

/* What compilers leave out of tables is short and has next to no frame: stubs, _init, the end of clone(). */
UNWIND_INLINE bool unwind_out_of_stub(struct unwind_state *state, void *process)
{
    __u64 sp = state->registers[UNWIND_SP], fp = state->registers[UNWIND_FP], pc;
    if (!state->interrupted || fp == sp)
        return false;
    if (UNWIND_ARM64)
        return unwind_register(state, UNWIND_RA, &pc) && unwind_enter(state, pc, sp, fp) == UNWIND_MORE;
    /* A call leaves the stack pointer at 8 modulo 16. */
    sp |= 8;
    return unwind_read(process, sp, &pc) && unwind_is_code(process, pc) &&
           unwind_enter(state, pc, sp + 8, fp) == UNWIND_MORE;
}

UNWIND_INLINE enum unwind_result unwind_step(struct unwind_state *state, const struct unwind_rule *rule,
                                             void *process)
{
    switch (rule->kind) {
    case UNWIND_OUTERMOST:
        return UNWIND_FINISHED;
    case UNWIND_OFFSET:
    case UNWIND_INDIRECT:
    case UNWIND_PLT:
        return unwind_by_rule(state, rule, process);
    case UNWIND_SIGNAL:
        return unwind_signal(state, process);
    case UNWIND_GAP:
    case UNWIND_NO_TABLE:
        /* The dynamic linker's entry point has no rule, but it runs at the very start of the stack. */
        if (state->stack_start - state->registers[UNWIND_SP] <= 16)
            return UNWIND_FINISHED;
        if (rule->kind == UNWIND_GAP && unwind_out_of_stub(state, process))
            return UNWIND_MORE;
        return unwind_by_frame_pointer(state, process);
    default:
        return UNWIND_FAILED;
    }
}
#endif
