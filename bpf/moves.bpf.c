/* Says when a thread has entered a cgroup by other means than being born to a member. */

#include "bpf/hierarchy.h"
#include "bpf/moves_layout.h"

#define ANCESTORS_MAX 512
#define THREADS_MAX 1024

const volatile int hierarchy_id;

struct signal_struct {
    struct list_head thread_head;
} KERNEL_TYPE;

struct task_struct___moves {
    struct signal_struct *signal;
    struct list_head thread_node;
} KERNEL_TYPE;

/* By cgroup id. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u64);
    __type(value, __u8);
} targets SEC(".maps");

/* Both get each move. Any record in the first makes a worker list the members anew, so a full one misses
 * nobody. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 << 10);
} for_lists SEC(".maps"), for_printer SEC(".maps");

__noinline int is_target(__u64 cgroup)
{
    __u64 id = BPF_CORE_READ((struct cgroup *)cgroup, kn, id);
    return bpf_map_lookup_elem(&targets, &id) != NULL;
}

__noinline int is_inside(__u64 task)
{
    struct cgroup *cgroup = css_set_cgroup(BPF_CORE_READ((struct task_struct *)task, cgroups), hierarchy_id);
    for (int i = 0; i < ANCESTORS_MAX && cgroup; i++, cgroup = cgroup_parent(cgroup))
        if (is_target((__u64)cgroup))
            return true;
    return false;
}

__noinline int announce(__u64 task, __u32 inside)
{
    struct thread_move move = {bpf_ktime_get_ns(), BPF_CORE_READ((struct task_struct *)task, pid), inside};
    bpf_ringbuf_output(&for_printer, &move, sizeof move, BPF_RB_NO_WAKEUP);
    bpf_ringbuf_output(&for_lists, &move, sizeof move, 0);
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int BPF_PROG(moves_attach, struct cgroup *to, const char *path, struct task_struct___moves *task,
             bool thread_group)
{
    if (BPF_CORE_READ(to, root, hierarchy_id) != hierarchy_id)
        return 0;
    __u32 inside = is_inside((__u64)task);
    if (!thread_group)
        return announce((__u64)task, inside);
    struct signal_struct *signal = BPF_CORE_READ(task, signal);
    struct list_head *head = __builtin_preserve_access_index(&signal->thread_head), *at = head;
    for (int i = 0; i < THREADS_MAX && (at = BPF_CORE_READ(at, next)) != head; i++)
        announce((__u64)at - bpf_core_field_offset(struct task_struct___moves, thread_node), inside);
    return 0;
}

/* CLONE_INTO_CGROUP has no tracepoint of its own. */
SEC("raw_tp/sched_process_fork")
int BPF_PROG(moves_fork, struct task_struct *parent, struct task_struct *child)
{
    if (BPF_CORE_READ(parent, cgroups) == BPF_CORE_READ(child, cgroups))
        return 0;
    return announce((__u64)child, is_inside((__u64)child));
}
