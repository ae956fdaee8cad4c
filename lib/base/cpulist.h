/* Sets of CPUs, in the kernel's "0,2-3" notation. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/reason.h"

#define CPULIST_MAX 8192
#define CPULIST_ONLINE "/sys/devices/system/cpu/online"

struct cpulist {
    uint64_t bits[CPULIST_MAX / 64];
};

/* An empty text is an empty set. */
int cpulist_parse(const char *text, struct cpulist *cpus, struct reason *reason);
int cpulist_read(const char *path, struct cpulist *cpus);

/* The first member from `cpu` on, or -1. */
int cpulist_next(const struct cpulist *cpus, int cpu);
unsigned cpulist_count(const struct cpulist *cpus);

static inline bool cpulist_has(const struct cpulist *cpus, int cpu)
{
    return cpu >= 0 && cpu < CPULIST_MAX && (cpus->bits[cpu / 64] >> cpu % 64 & 1);
}

static inline void cpulist_add(struct cpulist *cpus, int cpu)
{
    cpus->bits[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

#define CPULIST_FOREACH(cpu, cpus)                                                                           \
    for (int(cpu) = cpulist_next(cpus, 0); (cpu) >= 0; (cpu) = cpulist_next(cpus, (cpu) + 1))
