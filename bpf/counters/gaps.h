/*
 * Repairs a CPU's state when the running task is not the one that was seen to begin its turn. That follows
 * hotplug, and happens on kernels that keep some switches from BPF programs.
 */
#pragma once

#include "bpf/counters/moves.h"

#define SET_UNKNOWN (~0ULL)

static __always_inline bool is_up_to_date(const struct cpu_state *state, __u64 task)
{
    return state->task == task && state->moves_read == state->moves_written;
}

static __always_inline bool is_idle(__u64 task)
{
    return BPF_CORE_READ((struct task_struct *)task, pid) == 0;
}

/* Also leaves the cgroup where enter_line() looks for it. */
static __always_inline __u64 find_running_cgroup(struct cpu_state *state)
{
    struct task_struct *task = (void *)state->task;
    if (is_idle((__u64)task))
        return ID_IDLE;
    state->cgroup = (__u64)css_set_cgroup(BPF_CORE_READ(task, cgroups), hierarchy_id);
    return cgroup_id(state->cgroup);
}

__noinline int enter_running_task(__u32 cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    if (state)
        enter_line(state, cpu, find_running_cgroup(state), SLOT_IDLE);
    return 0;
}

/* A move is announced only after the controllers have done their part, and some of them sleep. */
__noinline int has_moved_unannounced(__u32 cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state || state->id == ID_IDLE)
        return false;
    struct task_struct *task = (void *)state->task;
    return (__u64)BPF_CORE_READ(task, cgroups) != state->css_set && find_running_cgroup(state) != state->id;
}

/* The scheduler knows how long the task has run this turn. Other counts are split in proportion. */
__noinline int make_up_switch(__u32 cpu, __u64 task)
{
    struct cpu_state *state = cpu_state(cpu);
    struct control *shared = the_control();
    if (!state || !shared)
        return 0;
    __u64 *line = current_line(state);
    __u64 elapsed = since(bpf_ktime_get_ns(), state->clock), runtime = task_runtime(task);
    __u64 seen = state->id == ID_IDLE ? 0 : line[COLUMN_RUNTIME] - state->runtime_at_entry;
    __u64 own = is_idle(task) ? since(elapsed, seen)
                              : runtime - BPF_CORE_READ((struct task_struct___counters *)task,
                                                        se.prev_sum_exec_runtime);
    own = own < elapsed ? own : elapsed;

    line[COLUMN_CLOCK] += elapsed - own;
    line[COLUMN_SWITCHES]++;
    state->clock += elapsed - own;
    __u64 share = is_idle(task) ? 1 << SHARE_BITS : (seen << SHARE_BITS) / (seen + own + 1);
    split_counters(cpu, state->n_plain + state->n_pmu, elapsed - own, share, false);
    if (state->id != ID_IDLE)
        state->gap_id = state->id;
    state->task = task;
    state->runtime = runtime - own;
    enter_running_task(cpu);
    __sync_fetch_and_add(&shared->missed_switches, 1);
    return 0;
}

/* Deals with what happened to the CPU since it was last looked at. `task` is running on it. */
__noinline int catch_up(__u32 cpu, __u64 task)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    for (int i = 0; i < MOVES_MAX; i++)
        apply_move(cpu);
    state->css_set = SET_UNKNOWN;
    if (state->task == task)
        return 0;
    state->slice++;
    if (state->task && state->line != LINE_NOWHERE && !state->draining)
        return make_up_switch(cpu, task);

    /* The CPU is new or was offline, so what its counters hold belongs to nobody. */
    state->task = task;
    state->line = LINE_NOWHERE;
    state->id = 0;
    return 0;
}
