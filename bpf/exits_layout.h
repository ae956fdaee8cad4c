/* What exits.bpf.c shares with user space. */
#pragma once

#include <linux/types.h>

#define EXITS_RING_BYTES (4 << 20)

/* Which of a recording's fds an event id belongs to. */
struct exit_place {
    __u32 event, fd;
};

/* One event of one thread. */
struct exit_counts {
    struct exit_place place;
    __s32 pid, tid;
    __u64 value, enabled_ns, running_ns;
};
