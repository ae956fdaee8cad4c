/* For an engine that keeps its CPUs apart. Memory goes only to the cgroups that a CPU ran between two
 * readings. */
#pragma once

#include "bpf/counters/maps.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(struct share_key));
    __uint(value_size, sizeof(struct block));
} even_shares SEC(".maps"), odd_shares SEC(".maps");

/* Only the key's own CPU writes to its entry. */
static __always_inline void add_share(void *map, const struct share_key *key, const __u64 *values)
{
    struct block *sums = bpf_map_lookup_elem(map, key);
    if (sums) {
#pragma unroll
        for (int i = 0; i < BLOCK_COLUMNS; i++)
            sums->columns[i] += values[i];
        return;
    }
    struct control *shared = the_control();
    if (!shared)
        return;
    if ((int)bpf_map_update_elem(map, key, values, BPF_NOEXIST) < 0)
        __sync_fetch_and_add(&shared->lost_shares, 1);
    __sync_fetch_and_add(&shared->n_shares, 1);
    if (shared->n_shares >= SHARES_MAX / 4 && !shared->shares_noticed) {
        shared->shares_noticed = true;
        notify(NOTICE_SHARES, key->cpu);
    }
}

__noinline int share_block(__u32 cpu, __u32 line, __u32 number)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    __u64 at = below(line, LINES);
    const __u64 *values = state->lines[at] + below(number, BLOCKS_MAX) * BLOCK_COLUMNS;
    struct share_key key = {state->line_slots[at], cpu, number};
    if (state->share_bank)
        add_share(&odd_shares, &key, values);
    else
        add_share(&even_shares, &key, values);
    return 0;
}
