/* Every event that has a name on this host. */
#pragma once

#include "lib/events/host.h"

enum catalog_kind {
    CATALOG_SOFTWARE,
    CATALOG_HARDWARE,
    CATALOG_CACHE,
    CATALOG_PMU,
    CATALOG_TRACEPOINT,
    CATALOG_VENDOR,
    CATALOG_KINDS,
};

extern const char *const catalog_kind_names[CATALOG_KINDS];

struct catalog_entry {
    enum catalog_kind kind;
    const char *name;
    const char *alias;       /* or NULL */
    const char *unit;        /* or NULL */
    const char *description; /* may be empty */
};

typedef int catalog_visit_fn(void *context, const struct catalog_entry *entry);

/* `kinds` has a bit for each kind. Stops at the first result that is not 0, and returns it. */
int catalog_walk(struct host *host, unsigned kinds, catalog_visit_fn *visit, void *context);

/* Visits the tracepoints that match two globs. */
int catalog_walk_tracepoints(struct host *host, const char *systems, const char *events,
                             catalog_visit_fn *visit, void *context);

/* Visits the events that one PMU names in sysfs, without the PMU's name. */
int catalog_walk_aliases(struct host *host, const struct pmu *pmu, catalog_visit_fn *visit, void *context);

/* The size of a PMU's name without its number, as in uncore_imc_3 or smmuv3_pmcg_148020. */
size_t catalog_pmu_stem(const char *name);

/* Finds the name that takes the fewest edits. Set `typed` and leave the rest zero. */
struct nearest {
    const char *typed;
    char name[256];
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);

/* Offers an entry to the `struct nearest` at `context`. */
catalog_visit_fn nearest_visit;
