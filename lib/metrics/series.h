/*
 * The counters behind /metrics. A series outlives the cgroups that feed it, and only ever has their new work
 * added, so it never falls. Each kind of series divides the host's work: nothing is in two of one kind.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "lib/context/context.h"
#include "lib/counts/snapshot.h"
#include "lib/names/names.h"

enum series_kind {
    SERIES_CGROUP,
    SERIES_UNIT,
    SERIES_SLICE,
    SERIES_NAMESPACE,
    SERIES_KINDS
};

/* "cgroup", "unit" and so on. */
extern const char *const series_kind_names[SERIES_KINDS];

/* The controllers' figures for a path, carried over from one cgroup to the next. */
struct series_context {
    uint64_t id;
    struct context last, served;
};

struct series {
    char *key;
    char *label;            /* the key as a label's value, with its quotes */
    char *names, *cadvisor; /* a cgroup's names as labels, with a comma before each; or NULL */
    struct series_context *context;
    unsigned holders;     /* the cgroups that feed it */
    uint64_t released_ns; /* CLOCK_MONOTONIC, when the last of them was removed */
    bool served;          /* since then */
    bool lasting;         /* its name is likely to come back */
    uint32_t row;         /* of its living cgroup in the latest snapshot, or UINT32_MAX */
    uint64_t *values;     /* by event; for a cgroup, then again with its descendants */
};

static inline size_t series_parts(enum series_kind kind)
{
    return kind == SERIES_CGROUP ? 2 : 1;
}

/* A cgroup's total is charged like a kind of its own. */
#define ACCOUNT_TOTAL SERIES_KINDS
#define ACCOUNT_PARTS (SERIES_KINDS + 1)

/* How much of one cgroup's work each kind of series has had. */
struct account {
    uint64_t id, parent_id;
    struct cgroup_identity *cgroup; /* NULL until it has been given its series */
    struct series *series[SERIES_KINDS];
    size_t names_size; /* names only grow, so this tells when some arrived */
    uint64_t removed_ns, round;
    bool own;          /* the series by cgroup is its own, not an ancestor's */
    bool settled;      /* it has all the series that it wants */
    uint64_t *charged; /* by part, then by event */
};

struct series_column {
    char name[sizeof((struct snapshot_event *)0)->name];
    uint64_t generation;
};

struct series_options {
    size_t max[SERIES_KINDS];
    uint64_t keep_ns, keep_lasting_ns;
};

/* Set `options` and leave the rest zero. */
struct series_table {
    struct series_options options;
    uint64_t epoch, round;
    size_t n_events;
    struct series_column columns[SNAPSHOT_EVENTS_MAX];
    struct map series[SERIES_KINDS]; /* by key */
    struct map accounts;             /* by id */
    uint64_t folded;                 /* how often a cgroup found no room for a series that it wanted */
};

/* Empties the table, and keeps its options. */
void series_clear(struct series_table *table);

/* Gives the table the snapshot's events. Those that it had keep their values, unless the epoch is new. */
int series_set_events(struct series_table *table, const struct snapshot *snapshot);

/* Adds the work done since the last snapshot. */
int series_update(struct series_table *table, const struct snapshot *snapshot);

/* As engine_observer.forgotten, with the events of the last update. */
void series_forget(struct series_table *table, struct cgroup_identity *cgroup, uint64_t parent_id,
                   const uint64_t *self, const uint64_t *departed, bool hidden, uint64_t now_ns);

/* Notes that everything has been served, and drops what nobody has fed for long enough. */
void series_expire(struct series_table *table, uint64_t now_ns);

void series_add_context(struct series_table *table, const struct cgroup_identity *cgroup,
                        const struct context *context);

/* These find or add, whatever the limits. NULL if out of memory. */
struct series *series_get(struct series_table *table, enum series_kind kind, const char *key);
struct account *series_account(struct series_table *table, uint64_t id);

/* Appends a label's value, with its quotes. */
void series_quote(struct buffer *out, const char *text);
