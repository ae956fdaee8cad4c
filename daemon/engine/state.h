/* What the engine's own files share. */
#pragma once

#include "daemon/engine/defaults.h"
#include "daemon/engine/perf_set.h"
#include "daemon/engine/slots.h"
#include "daemon/engine/tree.h"

/* engine_options, copied, with the defaults filled in. */
struct engine_settings {
    char *events, *hierarchy;
    bool all_cpus, by_cpu;
    struct cpulist cpus;
    unsigned max_cgroups, max_removed;
    uint64_t keep_removed_ns;
    char **include, **exclude;
};

/* What a caller has asked for, and waits on. */
struct engine_request {
    struct engine_settings *settings; /* NULL to keep them */
    enum {
        PAUSE_UNCHANGED,
        PAUSE_ON,
        PAUSE_OFF
    } pause;
    engine_done_fn *done;
    void *context;
};

/* One piece of slow work. Only one runs at a time, and it alone changes the kernel's events or gives out
 * slots. */
struct change {
    bool running, reopens, walks, paused;
    struct engine_request request; /* empty if the engine began it */
    uint64_t hotplugs;
    struct seat seats[COUNTERS_MAX];

    int result;
    struct reason reason;
    struct walk walk;
    struct plan *plan;
    struct perf_set *perf;
};

struct engine {
    struct event_base *base;
    struct workers *workers;
    struct engine_store store;
    struct engine_settings *settings;

    struct hierarchy hierarchy;
    struct cpulist isolated;
    struct kernel kernel;
    struct ledger *ledger;
    int ledger_fd;
    bool adopted, kept;
    struct defaults defaults;

    struct plan *plan; /* NULL until it counts */
    struct perf_set *perf;
    struct coverage coverage[COUNTERS_MAX]; /* by seat */
    struct tree tree;
    struct walk walk;
    uint64_t hotplugs;
    unsigned n_online;

    struct snapshot *snapshot;
    uint64_t snapshot_changes;
    bool snapshot_is_outdated; /* it lists cgroups that are forgotten */
    bool idle_wanted;

    struct work work;
    struct change change;
    struct engine_request waiting;
    bool walk_wanted, freed;
    bool holds_removed, upkeep_missed;
    uint64_t walked_ns, removed_when_crowded, n_notices;

    struct ring_buffer *notices;
    struct event *noticed, *upkeep;
    LIST_HEAD(, engine_observer) observers;
};

/* setup.c, for a worker: loads the programs or adopts them. */
int setup_run(struct engine *engine, struct reason *reason);
void setup_keep(struct engine *engine);

/* change.c: begins the work that is due, unless some is running. */
void change_begin(struct engine *engine);

/* reading.c */
void reading_flush(struct engine *engine, uint64_t *stale_ns);
void reading_of_slot(struct engine *engine, uint32_t slot, uint64_t *self, uint64_t *departed);
void reading_drop_snapshot(struct engine *engine);

/* upkeep.c: follows the kernel's notices, and forgets removed cgroups. */
int upkeep_start(struct engine *engine);
void upkeep_stop(struct engine *engine);
void upkeep_soon(struct engine *engine);
uint32_t upkeep_removed_limit(const struct engine *engine);
uint64_t upkeep_untracked(const struct engine *engine);

/* engine.c */
void engine_settings_free(struct engine_settings *settings);
void engine_dispose(struct engine *engine);
