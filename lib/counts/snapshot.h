/* The counts of every cgroup at one moment. Every output is a view of this. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/basics.h"
#include "lib/names/names.h"

#define SNAPSHOT_EVENTS_MAX 40

/* Who a cgroup is. Shared between snapshots, so the same pointer means the same cgroup and path. Any thread
 * may hold one. */
struct cgroup_identity {
    atomic_uint references;
    unsigned depth;   /* 0 for the root */
    uint64_t id;      /* the kernel's, also after removal; never reused until reboot */
    const char *path; /* raw bytes, from "/": for the file system */
    const char *text; /* the path as valid UTF-8 (lib/base/text.h): for outputs and patterns */
    const char *json; /* `text` as a JSON string, with its quotes */
    size_t json_size;
    struct cgroup_names *_Atomic names; /* NULL until the names feature has looked */
};

enum event_status {
    EVENT_COUNTING,
    EVENT_MULTIPLEXED, /* scaled: see enabled_ns and running_ns */
    EVENT_STARVED,     /* others hold the counters */
    EVENT_PAUSED,
    EVENT_UNSUPPORTED,
};

struct snapshot_event {
    char name[256];
    char unit[32];
    char reason[256]; /* why it is not simply counting */
    double scale;
    enum event_status status;
    bool measured;  /* false: it has never run, so its values mean nothing and outputs leave them out */
    bool host_wide; /* only `host` has a value */
    /* Counts continue for as long as name, generation and epoch stay the same; else they began again at 0. */
    uint64_t generation;
    uint64_t enabled_ns, running_ns; /* summed over CPUs; both 0 for an event that cannot be multiplexed */
    uint64_t idle;                   /* counted while CPUs were idle, and in no cgroup */
    uint64_t host;
    /*
     * 0, or where a row's arrays hold the ns for which the event was counting, and next those for which not.
     */
    unsigned coverage_index;
};

struct snapshot_row {
    struct cgroup_identity *cgroup;
    uint32_t parent;     /* a row index; the root is its own parent */
    uint64_t removed_ns; /* CLOCK_MONOTONIC; 0 while it exists. Outputs then give id 0, and formerId. */
    /*
     * By event index, and never falling. total = self + departed + the totals of the rows whose parent this
     * is. `departed` holds the descendants that were removed and are no longer listed.
     */
    uint64_t *self, *departed, *total;
    bool hidden; /* left out by the configuration: outputs skip it, and it still adds to its ancestors */
};

/* Immutable. References are taken and dropped on one thread; a holder may let another thread read it. */
struct snapshot {
    unsigned references;
    uint64_t time_ns, monotonic_ns;
    uint64_t epoch;    /* CLOCK_REALTIME when counting began; a restart that adopts the counts keeps it */
    uint64_t stale_ns; /* the age of the oldest share, which an isolated CPU may hold */
    size_t n_events, n_rows, capacity;
    size_t width; /* of a row's arrays: the events, then the coverage times */
    struct snapshot_event *events;
    struct snapshot_row *rows; /* the root first, and parents before their children */
};

struct cgroup_identity *cgroup_identity_new(const struct cgroup_identity *parent, uint64_t id,
                                            const char *name);
struct cgroup_identity *cgroup_identity_ref(struct cgroup_identity *cgroup);
void cgroup_identity_unref(struct cgroup_identity *cgroup);

/* As far as they have been looked up. Never NULL, and valid for as long as the cgroup is. */
const struct cgroup_names *cgroup_identity_names(const struct cgroup_identity *cgroup);

/* The caller fills in the events, and each row but for its totals. Rows hold a reference to their cgroup. */
struct snapshot *snapshot_new(size_t n_events, size_t width, size_t n_rows);

/* For its only holder: drops rows from the end, or adds empty ones, up to as many as it was made with. */
void snapshot_set_rows(struct snapshot *snapshot, size_t n_rows);
void snapshot_add_up(struct snapshot *snapshot);
size_t snapshot_bytes(const struct snapshot *snapshot);

struct snapshot *snapshot_ref(struct snapshot *snapshot);
void snapshot_unref(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot *, snapshot_unref)

/* The event's index, or -1. */
int snapshot_find_event(const struct snapshot *snapshot, const char *name);

const char *event_status_name(enum event_status status);
