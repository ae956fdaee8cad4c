/* Counts events per cgroup: at a switch between cgroups, charges the one that was running. */

#include "bpf/counters/gaps.h"

__noinline int v1_cgroup_to_enter(__u32 cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    if (state)
        state->cgroup = (__u64)css_set_cgroup((struct css_set *)state->css_set, hierarchy_id);
    return 0;
}

/* With the mitigations of speculation, each return costs as much as all the rest: so the usual path calls
 * nothing. */
static __always_inline int count_switch(bool preempt, struct task_struct *prev, struct task_struct *next,
                                        const bool direct)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    if (!is_up_to_date(state, (__u64)prev)) {
        if (state->left_out)
            return 0;
        catch_up(cpu, address_of(prev));
    }

    struct task_struct___counters *outgoing = (void *)prev, *incoming = (void *)next;
    __u64 *line = current_line(state);
    line[COLUMN_RUNTIME] += outgoing->se.sum_exec_runtime - state->runtime;
    line[COLUMN_SWITCHES]++;
    if (state->count_wait)
        charge_wait(cpu);
    state->task = (__u64)next;
    state->runtime = incoming->se.sum_exec_runtime;
    state->slice++;

    /* The set that was noted may since have been freed and reused, unless the outgoing task still has it. */
    struct css_set *set = next->cgroups;
    bool idle = next->pid == 0;
    if (idle || state->css_set != (__u64)set || prev->cgroups != set) {
        __u64 id = ID_IDLE;
        if (idle) {
            state->css_set = SET_UNKNOWN;
        } else if (hierarchy_id == 0) {
            struct cgroup *cgroup = set->dfl_cgrp;
            state->css_set = (__u64)set;
            state->cgroup = (__u64)cgroup;
            id = cgroup->kn->id;
        } else {
            state->css_set = (__u64)set;
            v1_cgroup_to_enter(cpu);
            id = cgroup_id(state->cgroup);
        }
        if (id == state->gap_id)
            state->css_set = SET_UNKNOWN;
        if (id != state->id || id == state->gap_id) {
            __u64 now = idle ? bpf_ktime_get_ns() : switch_time(state, outgoing, preempt);
            if (direct)
                charge(state, cpu, now, true);
            else
                charge_until(cpu, now);
            if (state->draining)
                spill_all(cpu);
            enter_line(state, cpu, id, SLOT_IDLE);
        }
    }
    /* The flag that perf itself is about to count. The kernel keeps it while any migration event is open. */
    if (BPF_CORE_READ_BITFIELD(incoming, sched_migrated)) /* NOLINT: the macro has no default case */
        current_line(state)[COLUMN_MIGRATIONS]++;
    return 0;
}

/* User space loads one of these two. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    return count_switch(preempt, prev, next, true);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch_by_helpers, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    return count_switch(preempt, prev, next, false);
}

__noinline int flush(__u32 cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    struct control *shared = the_control();
    if (!state || !shared)
        return 0;
    __u64 task = bpf_get_current_task(), runtime = task_runtime(task);
    catch_up(cpu, task);
    current_line(state)[COLUMN_RUNTIME] += since(runtime, state->runtime);
    state->runtime = runtime;
    if (state->count_wait)
        charge_wait(cpu);
    charge_until(cpu, bpf_ktime_get_ns());
    spill_all(cpu);
    state->share_bank = shared->share_bank;
    state->flushed_slice = ++state->slice;
    state->flushed_ns = state->clock;
    return enter_running_task(cpu);
}

/* The programs that call this can interrupt each other, and `serve`. */
static __always_inline void look_at_this_cpu(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct cpu_state *state = cpu_state(cpu);
    __u64 task = bpf_get_current_task();
    if (!state || state->busy || state->left_out)
        return;
    state->busy = true;
    if (!is_up_to_date(state, task))
        catch_up(cpu, task);
    else if (has_moved_unannounced(cpu))
        flush(cpu);
    state->busy = false;
}

/* Any timer will do, and a busy CPU has its tick: so moves and missed switches do not pile up. */
SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_timer)
{
    look_at_this_cpu();
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_move, struct cgroup *cgroup, const char *path, struct task_struct *task, bool thread_group)
{
    if (cgroup->root->hierarchy_id != hierarchy_id)
        return 0;
    __u64 moved = address_of(task), target = address_of(cgroup);
    __u64 leader = thread_group ? (__u64)BPF_CORE_READ((struct task_struct *)moved, group_leader) : 0;
    for (__u32 cpu = 0; cpu < n_cpus; cpu++)
        note_move(cpu, moved, leader, target);
    look_at_this_cpu();
    return 0;
}

/* An offline CPU cannot be flushed, so one that may be on its way there spills at every switch. */
SEC("tp_btf/cpuhp_enter")
int BPF_PROG(on_hotplug, unsigned int cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    state->draining = true;
    state->hotplugs++;
    notify(NOTICE_HOTPLUG, cpu);
    return 0;
}

/* Changes over to another set of perf events between two readings, so nothing falls in between. */
__noinline int change_over(__u32 cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    struct control *shared = the_control();
    if (!state || !shared)
        return 0;
    flush(cpu);
    state->n_plain = state->n_pmu = 0;
    state->draining = false;
    state->bank = shared->bank;
    state->n_blocks = shared->n_blocks;
    state->count_wait = shared->count_wait;
    for (__u32 i = 0; i < COUNTERS_MAX && i < shared->n_bindings; i++)
        bind_counter(cpu, i);
    return 0;
}

__noinline int push_slot(__u32 slot, __u32 last)
{
    __u32 value = slot;
    if ((__s32)slot >= (__s32)last)
        bpf_map_push_elem(&free_slots, &value, 0);
    return 0;
}

/* Never attached: user space runs it on a CPU of its choice, which only raw_tp programs allow. Returns 1 if
 * it has to be run again. */
SEC("raw_tp")
int serve(struct bpf_raw_tracepoint_args *context)
{
    __u32 cpu = bpf_get_smp_processor_id();
    __u64 request = context->args[0], first = context->args[1], last = context->args[2];
    struct cpu_state *state = cpu_state(cpu);
    if (request == REQUEST_FILL) {
        for (__u32 i = 0; i < FILL_MAX; i++)
            push_slot(first - i, last);
        return 0;
    }
    /* This and the timer's program can interrupt each other. */
    if (!state || state->busy)
        return 1;
    state->busy = true;
    if (request == REQUEST_FLUSH)
        flush(cpu);
    else
        change_over(cpu);
    state->busy = false;
    return 0;
}
