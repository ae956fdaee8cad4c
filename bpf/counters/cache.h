/* Each CPU adds up a few cgroups' counts privately, and spills them into the shared rows. */
#pragma once

#include "bpf/counters/shares.h"
#include "bpf/counters/slots.h"

static __always_inline __u64 *current_line(struct cpu_state *state)
{
    return state->lines[below(state->line, LINES)];
}

static __always_inline void spill_block(void *map, __u32 slot, __u64 *values)
{
    struct block *block = bpf_map_lookup_elem(map, &slot);
    if (!block)
        return;
#pragma unroll
    for (int i = 0; i < BLOCK_COLUMNS; i++)
        if (values[i]) {
            __sync_fetch_and_add(&block->columns[i], values[i]);
            values[i] = 0;
        }
}

__noinline int spill_later_block(__u32 cpu, __u32 line, __u32 number)
{
    struct cpu_state *state = cpu_state(cpu);
    __u32 key = number;
    void *map = bpf_map_lookup_elem(&more_blocks, &key);
    __u64 at = below(line, LINES);
    if (state && map)
        spill_block(map, state->line_slots[at], state->lines[at] + below(number, BLOCKS_MAX) * BLOCK_COLUMNS);
    return 0;
}

__noinline int spill_line(__u32 cpu, __u32 line)
{
    struct cpu_state *state = cpu_state(cpu);
    __u64 at = below(line, LINES);
    if (!state || !state->line_ids[at])
        return 0;
    for (__u32 number = 0; by_cpu && number < BLOCKS_MAX && number < state->n_blocks; number++)
        share_block(cpu, line, number);
    spill_block(&first_blocks, state->line_slots[at], state->lines[at]);
    for (__u32 number = 1; number < BLOCKS_MAX && number < state->n_blocks; number++)
        spill_later_block(cpu, line, number);
    state->line_ids[at] = 0;
    return 0;
}

__noinline int spill_all(__u32 cpu)
{
    for (__u32 line = LINE_IDLE; line < LINES; line++)
        spill_line(cpu, line);
    return 0;
}

/* Each cgroup has a choice of two lines, so two that take turns never push each other out. */
static __always_inline __u64 choose_line(const struct cpu_state *state, __u64 id)
{
    __u64 hash = id * 0x9e3779b97f4a7c15ULL >> (64 - CACHE_BITS);
    __u64 first = below(LINE_FIRST_CGROUP + hash, LINES);
    if (state->line_ids[first] == id)
        return first;
    __u64 second = below(LINE_FIRST_CGROUP + (hash ^ 1), LINES);
    return state->line_ids[second] == id || first == state->line ? second : first;
}

/* Makes the cgroup's line the current one. Without a `slot`, it is found from the id and state->cgroup. */
static __always_inline void enter_line(struct cpu_state *state, __u32 cpu, __u64 id, __u32 slot)
{
    __u64 line = below(id == ID_IDLE ? LINE_IDLE : choose_line(state, id), LINES);
    state->id = id;
    state->line = line;
    state->runtime_at_entry = state->lines[line][COLUMN_RUNTIME];
    if (state->line_ids[line] == id)
        return;

    state->runtime_at_entry = 0;
    spill_line(cpu, line);
    if (slot == SLOT_IDLE && id != ID_IDLE) {
        __u64 key = id;
        __u32 *own = bpf_map_lookup_elem(&slots_by_id, &key);
        slot = own ? *own : nearest_slot(state->cgroup);
    }
    line = below(state->line, LINES);
    state->line_slots[line] = slot;
    state->line_ids[line] = id;
}
