/*
 * The user-space half of bpf/follow.h. Open the skeleton, follow_prepare(), load, follow_start(), attach.
 * Both may run on a worker.
 */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/follow_layout.h"
#include "daemon/jobs/target.h"

/* Zeroed is every task. CPUs play no part. */
struct follow_target {
    const struct job_target *job;
    int hierarchy_id; /* of its cgroups, as in /proc/self/cgroup: 0 is v2 */
};

/* `settings` is &skeleton->rodata->follow_settings. Leaves out the programs that the target does not need. */
int follow_prepare(struct bpf_object *object, struct follow_settings *settings,
                   const struct follow_target *target, struct reason *reason);

int follow_start(struct bpf_object *object, const struct follow_target *target, struct reason *reason);

/* The kernel's tracers know tasks by their numbers on the host, so the daemon must see the same ones. */
int follow_check_namespace(struct reason *reason);
