/* What bpf/follow.h shares with its user-space half, daemon/trace/follow.h. */
#pragma once

#include <linux/types.h>

#define FOLLOW_TASKS_MAX 32768
#define FOLLOW_CGROUPS_MAX 16

enum follow_kind {
    FOLLOW_ALL,
    FOLLOW_COMMAND,   /* processes, from their next exec on, and all that they fork */
    FOLLOW_PROCESSES, /* processes, and all that they fork from now on */
    FOLLOW_THREADS,   /* threads, and all that they fork or clone from now on */
    FOLLOW_CGROUP,    /* whatever is in the subtrees at the moment */
};

enum follow_state {
    FOLLOW_OFF,
    FOLLOW_HELD, /* a command that has yet to exec */
    FOLLOW_ON,
};

struct follow_settings {
    __u32 kind;
    __s32 hierarchy_id;
    __u32 cgroup_count;
    __u64 cgroup_ids[FOLLOW_CGROUPS_MAX];
};
