/* The counter engine: counts a list of events for every cgroup. All calls are made on the loop. */
#pragma once

#include <event2/event.h>

#include "daemon/workers.h"
#include "lib/base/clock.h"
#include "lib/base/cpulist.h"
#include "lib/base/reason.h"
#include "lib/counts/snapshot.h"

#define ENGINE_MAX_CGROUPS 65536
#define ENGINE_MAX_REMOVED 4096
#define ENGINE_KEEP_REMOVED_S 300

/* Readers other than root share a snapshot this old, so that they cannot cause a storm of interrupts. */
#define ENGINE_SHARED_AGE_NS (100 * NS_PER_MS)

struct engine;

struct engine_options {
    const char *events;         /* in perf's syntax; NULL for the defaults */
    const char *hierarchy;      /* "v2", or a v1 controller or name; NULL to choose */
    const struct cpulist *cpus; /* NULL for all */
    bool by_cpu;                /* for engine_read_shares() */
    unsigned max_cgroups;       /* 0 for the default, as with the next two */
    unsigned max_removed;
    uint64_t keep_removed_ns;
    char *const *include, *const *exclude; /* globs, ending with NULL, that decide which rows are hidden */
};

/* `r` is 0 or negative errno. */
typedef void engine_done_fn(void *context, int r, const struct reason *reason);

/* How an engine outlives its process. A job's private engine has none. */
struct engine_store {
    /* Returns an fd that an earlier process kept, now the caller's, or -ENOENT. */
    int (*take)(void *context, const char *name);
    /* Keeps a duplicate of `fd` under `name`, in place of any other; with -1, keeps none. Any thread. */
    void (*keep)(void *context, const char *name, int fd);
    void *context;
};

/*
 * Sets up off the loop. `done` is called once, from the loop, unless the engine is freed first; after a
 * failure the engine can only be freed. `options` and `store` are copied.
 */
int engine_new(struct event_base *base, struct workers *workers, const struct engine_options *options,
               const struct engine_store *store, engine_done_fn *done, void *context, struct engine **engine);

/* Returns at once; what is slow to close goes to a worker. */
void engine_free(struct engine *engine);

/*
 * Events that stay keep their counts. A failure changes nothing. -EBUSY if a change is already waiting its
 * turn, and -EXDEV for another hierarchy or limit on cgroups.
 */
int engine_configure(struct engine *engine, const struct engine_options *options, engine_done_fn *done,
                     void *context);

/* Whether engine_configure() would take these options, as far as sysfs can tell. */
int engine_check(const struct engine_options *options, struct reason *reason);

/* Releases the hardware counters, or takes them again. */
int engine_set_paused(struct engine *engine, bool paused, engine_done_fn *done, void *context);

/* A new reference to a snapshot that is at most `max_age_ns` old. */
int engine_snapshot(struct engine *engine, uint64_t max_age_ns, struct snapshot **snapshot);

/* A part of what one CPU counted for one row's own tasks. */
struct engine_share {
    uint32_t row; /* or ENGINE_IDLE_ROW */
    int cpu;
    const uint64_t *values; /* laid out as in a row, but not scaled */
};

#define ENGINE_IDLE_ROW UINT32_MAX

struct engine_share_reader {
    int (*begin)(void *context, const struct snapshot *snapshot);
    void (*add)(void *context, const struct snapshot *snapshot, const struct engine_share *share);
    void *context;
};

/* Takes a new snapshot, and gives the shares since the last call. Call it when `crowded`, and only from one
 * place. */
int engine_read_shares(struct engine *engine, const struct engine_share_reader *reader);

/* Makes the next new snapshot wake idle CPUs too, so that `idle` is exact. */
void engine_want_idle(struct engine *engine);

/* The `hierarchy` of its options, for another engine that is to count the same cgroups. */
const char *engine_hierarchy_option(const struct engine *engine);

/* Where the counted hierarchy is mounted, and its number in /proc/self/cgroup: 0 for v2. */
const char *engine_mount(const struct engine *engine);
int engine_hierarchy_id(const struct engine *engine);

struct engine_health {
    unsigned live_cgroups, removed_cgroups, max_cgroups, cpus;
    uint64_t untracked_cgroups; /* past the limit, so charged to an ancestor */
    uint64_t lost_notices;      /* overflows of the lifecycle buffer; they lose no counts */
    uint64_t missed_switches;   /* that the kernel did not report */
    uint64_t lost_shares;       /* that found no room between two readings */
    uint64_t map_bytes;
    bool adopted, paused;
};

void engine_health(const struct engine *engine, struct engine_health *health);

/* For those who account for each cgroup. Embed it; any callback may be NULL. */
struct engine_observer {
    /* Many removed cgroups will soon be forgotten, or shares are piling up: a good time to read. */
    void (*crowded)(void *context);
    /* The events may be about to change: the last chance for a snapshot with the old ones. */
    void (*changing)(void *context);
    /*
     * A removed cgroup leaves the list: `self` and `departed`, its final counts by event index of the latest
     * snapshot, pass to `departed` of its parent. Children go before their parents. Must not call the engine.
     */
    void (*forgotten)(void *context, struct cgroup_identity *cgroup, struct cgroup_identity *parent,
                      const uint64_t *self, const uint64_t *departed, size_t n_events, bool hidden);
    void *context;
    LIST_ENTRY(engine_observer) link;
};

/* Between these two, no cgroup is forgotten. The second catches up at once. For a short time, and one holder.
 */
void engine_hold_removed(struct engine *engine);
void engine_release_removed(struct engine *engine);

void engine_observe(struct engine *engine, struct engine_observer *observer);
void engine_unobserve(struct engine_observer *observer);
