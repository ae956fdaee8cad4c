/*
 * The user-space half of bpf/follow.h. Open the skeleton, follow_prepare(), load, follow_start(), attach.
 * Both may run on a worker.
 */
#pragma once

#include <bpf/libbpf.h>
#include <sys/types.h>

#include "bpf/follow_layout.h"
#include "lib/base/reason.h"

struct follow_target {
    enum follow_kind kind;
    const pid_t *ids; /* of processes or threads */
    size_t id_count;
    int cgroup_fd;    /* the subtree's folder */
    int hierarchy_id; /* as in /proc/self/cgroup: 0 is v2 */
};

/* `settings` is &skeleton->rodata->follow_settings. Leaves out the programs that the target does not need. */
int follow_prepare(struct bpf_object *object, struct follow_settings *settings,
                   const struct follow_target *target, struct reason *reason);

int follow_start(struct bpf_object *object, const struct follow_target *target, struct reason *reason);

/* The kernel's tracers know tasks by their numbers on the host, so the daemon must see the same ones. */
int follow_check_namespace(struct reason *reason);
