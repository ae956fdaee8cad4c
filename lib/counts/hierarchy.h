/* Finds the cgroup hierarchy to count. */
#pragma once

#include <stdint.h>

#include "lib/base/reason.h"

struct hierarchy {
    char *mount;
    int id; /* as in /proc/self/cgroup: 0 for v2 */
    uint64_t root_id;
};

/* `wanted` is "v2", a v1 controller or a v1 name. NULL takes v2, else systemd's named hierarchy, else
 * perf_event. */
int hierarchy_find(const char *wanted, struct hierarchy *hierarchy, struct reason *reason);
void hierarchy_release(struct hierarchy *hierarchy);
