/* What moves.bpf.c shares with user space. */
#pragma once

#include <linux/types.h>

struct thread_move {
    __u64 time_ns;
    __s32 tid;
    __u32 inside; /* its new cgroup is one of the targets, or below one */
};
