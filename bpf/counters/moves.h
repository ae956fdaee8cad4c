/*
 * A running task that is moved takes none of its past with it. The tracepoint fires on the mover's CPU, which
 * notes the readings of the task's CPU; that CPU splits the turn there when it is next looked at.
 */
#pragma once

#include "bpf/counters/readings.h"

static __always_inline __u64 task_runtime(__u64 task)
{
    return BPF_CORE_READ((struct task_struct___counters *)task, se.sum_exec_runtime);
}

#define SHARE_BITS 16

static __always_inline __u64 share_of(__u64 whole, __u64 share)
{
    return (whole >> SHARE_BITS) * share + ((whole & ((1 << SHARE_BITS) - 1)) * share >> SHARE_BITS);
}

static __always_inline struct move *next_move(struct cpu_state *state)
{
    return &state->moves[below(state->moves_read % MOVES_MAX, MOVES_MAX)];
}

/*
 * Charges a counter up to the next move, if `to_move`. Where there is no reading to go by, as for another
 * CPU's PMU, it charges `share` of what is new.
 */
__noinline int split_counter(__u32 cpu, __u32 number, __u64 elapsed, __u64 share, __u32 to_move)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    struct move *move = next_move(state);
    __u64 noted = move->counts[below(number, COUNTERS_MAX)];
    if (number < state->n_plain) {
        struct plain_counter *counter = &state->plain[below(number, COUNTERS_MAX)];
        __u64 count = to_move ? since(noted, counter->charged)
                              : share_of(EVENT_FIELD(counter->event, count, false) - counter->charged, share);
        counter->charged += count;
        current_line(state)[COLUMN(counter->column)] += count;
        return 0;
    }
    struct pmu_counter *counter = read_pmu(state, cpu, number - state->n_plain, elapsed, false);
    __u64 count = counter->count - counter->charged;
    if (!to_move || !move->has_pmu_counts || is_read_error(noted))
        count = share_of(count, share);
    else if (since(noted, counter->charged) < count)
        count = since(noted, counter->charged);
    add_pmu(current_line(state), counter, count, share_of(counter->missed, share), elapsed);
    return 0;
}

__noinline int split_counters(__u32 cpu, __u32 n_counters, __u64 elapsed, __u64 share, __u32 to_move)
{
    for (__u32 i = 0; i < COUNTERS_MAX && i < n_counters; i++)
        split_counter(cpu, i, elapsed, share, to_move);
    return 0;
}

__noinline int apply_move(__u32 cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state || state->moves_read == state->moves_written)
        return 0;
    struct move *move = next_move(state);
    /* After a switch or a flush, the task's cgroup has been looked up anew. */
    if (move->slice == state->slice && move->task == state->task) {
        __u64 runtime = since(move->runtime, state->runtime), elapsed = since(move->clock, state->clock);
        __u64 whole = since(bpf_ktime_get_ns(), state->clock + elapsed) + elapsed;
        __u64 *line = current_line(state);
        line[COLUMN_RUNTIME] += runtime;
        line[COLUMN_CLOCK] += elapsed;
        state->runtime += runtime;
        state->clock += elapsed;
        split_counters(cpu, state->n_plain + state->n_pmu, elapsed, (elapsed << SHARE_BITS) / (whole + 1),
                       true);
        enter_line(state, cpu, move->id, move->slot);
    }
    state->moves_read++;
    return 0;
}

__noinline int note_counter(__u32 cpu, __u32 number)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    __u64 count;
    if (number < state->n_plain)
        count = EVENT_FIELD(state->plain[below(number, COUNTERS_MAX)].event, count, false);
    else
        count = bpf_perf_event_read(&perf_events,
                                    state->pmu[below(number - state->n_plain, COUNTERS_MAX)].binding.index);
    state->moves[below(state->moves_written % MOVES_MAX, MOVES_MAX)].counts[below(number, COUNTERS_MAX)] =
        count;
    return 0;
}

/* `leader` is 0 unless the task's whole thread group was moved. */
__noinline int note_move(__u32 cpu, __u64 task, __u64 leader, __u64 cgroup)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    __u64 slice = *(volatile __u64 *)&state->slice, running = *(volatile __u64 *)&state->task;
    if (running != task &&
        (!leader || (__u64)BPF_CORE_READ((struct task_struct *)running, group_leader) != leader))
        return 0;

    if (state->moves_written - state->moves_read < MOVES_MAX) {
        struct move *move = &state->moves[below(state->moves_written % MOVES_MAX, MOVES_MAX)];
        move->task = running;
        move->slice = slice;
        move->runtime = task_runtime(running);
        move->clock = bpf_ktime_get_ns();
        move->id = cgroup_id(cgroup);
        move->slot = nearest_slot(cgroup);
        move->has_pmu_counts = cpu == bpf_get_smp_processor_id();
        for (__u32 i = 0; i < COUNTERS_MAX && i < state->n_plain + state->n_pmu; i++)
            note_counter(cpu, i);
        /* The ring buffer's release orders the move before its count, which BPF has no barrier for. */
        if (!move->has_pmu_counts)
            notify(NOTICE_MOVED, cpu);
        state->moves_written++;
    }
    return 0;
}
