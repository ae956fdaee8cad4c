/* Says when a task has entered a cgroup by other means than being born to a member. */

#include "bpf/kernel.h"

const volatile int hierarchy_id;

/* The records are only wake-ups, so none is missed when it is full. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
} moves SEC(".maps");

static __always_inline int announce(void)
{
    bpf_ringbuf_output(&moves, &(__u64){0}, sizeof(__u64), 0);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(moves_attach, struct cgroup *to)
{
    return to->root->hierarchy_id == hierarchy_id ? announce() : 0;
}

/* CLONE_INTO_CGROUP has no tracepoint of its own. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(moves_fork, struct task_struct *parent, struct task_struct *child)
{
    return parent->cgroups != child->cgroups ? announce() : 0;
}
