/* Which tasks a job is about. Include it in a program, and ask follow_current(). */
#pragma once

#include "bpf/follow_layout.h"
#include "bpf/hierarchy.h"

#define FOLLOW_DEPTH_MAX 64

const volatile struct follow_settings follow_settings;

/* Children that are not followed because the map was full. */
__u64 follow_missed;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, FOLLOW_TASKS_MAX);
    __type(key, __u32);
    __type(value, __u32);
} follow_tasks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, FOLLOW_CGROUPS_MAX);
    __type(key, __u32);
    __type(value, __u32);
} follow_cgroups SEC(".maps");

/* Whether any task is in the subtrees. */
static __noinline bool follow_holds_task(struct task_struct *task)
{
    struct cgroup *cgroup = css_set_cgroup(BPF_CORE_READ(task, cgroups), follow_settings.hierarchy_id);
    for (int depth = 0; depth < FOLLOW_DEPTH_MAX && cgroup; depth++, cgroup = cgroup_parent(cgroup)) {
        __u64 id = BPF_CORE_READ(cgroup, kn, id);
        for (__u32 i = 0; i < FOLLOW_CGROUPS_MAX && i < follow_settings.cgroup_count; i++)
            if (id == follow_settings.cgroup_ids[i])
                return true;
    }
    return false;
}

static __always_inline bool follow_holds_current(void)
{
    if (follow_settings.hierarchy_id != 0)
        return follow_holds_task((void *)bpf_get_current_task());
    for (__u32 i = 0; i < FOLLOW_CGROUPS_MAX && i < follow_settings.cgroup_count; i++)
        if (bpf_current_task_under_cgroup(&follow_cgroups, i) == 1)
            return true;
    return false;
}

static __always_inline __u32 follow_current_key(void)
{
    __u64 ids = bpf_get_current_pid_tgid();
    return follow_settings.kind == FOLLOW_THREADS ? ids : ids >> 32;
}

static __always_inline enum follow_state follow_current_state(void)
{
    if (follow_settings.kind == FOLLOW_ALL)
        return FOLLOW_ON;
    if (follow_settings.kind == FOLLOW_CGROUP)
        return follow_holds_current() ? FOLLOW_ON : FOLLOW_OFF;
    __u32 key = follow_current_key();
    __u32 *state = bpf_map_lookup_elem(&follow_tasks, &key);
    return state ? *state : FOLLOW_OFF;
}

static __always_inline bool follow_current(void)
{
    return follow_current_state() == FOLLOW_ON;
}

/* These are not tp_btf, for which libbpf would parse all of the kernel's BTF at each load. */
SEC("raw_tp/sched_process_fork")
int BPF_PROG(follow_fork, struct task_struct *parent, struct task_struct *child)
{
    __u32 key = BPF_CORE_READ(child, pid), on = FOLLOW_ON;
    if (follow_settings.kind != FOLLOW_THREADS && key != BPF_CORE_READ(child, tgid))
        return 0;
    if (!follow_current())
        bpf_map_delete_elem(&follow_tasks, &key); /* a number can be used again before follow_free runs */
    else if (bpf_map_update_elem(&follow_tasks, &key, &on, BPF_ANY))
        __sync_fetch_and_add(&follow_missed, 1);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int BPF_PROG(follow_exec, struct task_struct *task, int old_tid)
{
    /* A thread that execs swaps numbers with its leader. */
    __u32 key = BPF_CORE_READ(task, pid), on = FOLLOW_ON;
    __u32 old_key = follow_settings.kind == FOLLOW_THREADS ? old_tid : key;
    __u32 *state = bpf_map_lookup_elem(&follow_tasks, &old_key);
    if (state && old_key == key)
        *state = FOLLOW_ON;
    else if (state)
        bpf_map_update_elem(&follow_tasks, &key, &on, BPF_ANY);
    return 0;
}

/* A leader is freed after all its threads, which is not so of its exit. */
SEC("raw_tp/sched_process_free")
int BPF_PROG(follow_free, struct task_struct *task)
{
    __u32 key = BPF_CORE_READ(task, pid);
    bpf_map_delete_elem(&follow_tasks, &key);
    return 0;
}
