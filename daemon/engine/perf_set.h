/*
 * The perf events of a plan: one of each per CPU, however many cgroups there are. Each CPU has two banks in
 * the kernel's map. A new set goes into the idle one, and takes over from the old set between two readings.
 */
#pragma once

#include "daemon/engine/packages.h"

struct perf_set;

/* For a worker. An event that cannot be opened gets its reason in the plan. While `paused`, PMUs are left
 * alone. */
int perf_set_open(struct plan *plan, const struct kernel *kernel, bool paused, struct perf_set **set,
                  struct reason *reason);

/* For a worker: a set of only the package-wide events that the last process left counting. */
int perf_set_adopt(struct ledger *ledger, const struct engine_store *store, struct perf_set **set);

/* Hands the fds to the loop. */
int perf_set_own(struct perf_set *set, struct event_base *base, struct workers *workers);

/* Has every CPU count this set. The plan's seats have been found. Returns the number of CPUs. */
unsigned perf_set_bind(struct perf_set *set, const struct plan *plan, const struct kernel *kernel);

/* Gives the PMU's counters back at once: the kernel frees an event only some time after the map lets go of
 * it. */
void perf_set_stop(const struct perf_set *set);

/* Tries again for a pinned event, which the kernel gives up on once it has found no free counter. */
void perf_set_revive(const struct perf_set *set, const struct plan *plan, size_t position);

struct packages *perf_set_packages(struct perf_set *set);

/* The kernel's map keeps the events that are bound counting. */
void perf_set_free(struct perf_set *set);
