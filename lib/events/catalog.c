#include "lib/events/catalog.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "lib/events/generic.h"
#include "lib/events/vendor.h"

#define COMPARED_MAX 128

const char *const catalog_kind_names[CATALOG_KINDS] = {"software", "hardware",   "cache",
                                                       "pmu",      "tracepoint", "vendor"};

struct relay {
    catalog_visit_fn *visit;
    void *context;
    const char *pmu;
};

static int walk_generic(unsigned kinds, catalog_visit_fn *visit, void *context)
{
    int r = 0;
    struct generic_event event;
    for (size_t position = 0; r == 0 && generic_next(&position, &event);) {
        enum catalog_kind kind = event.type == PERF_TYPE_SOFTWARE   ? CATALOG_SOFTWARE
                                 : event.type == PERF_TYPE_HARDWARE ? CATALOG_HARDWARE
                                                                    : CATALOG_CACHE;
        if (kinds & 1U << kind)
            r = visit(context,
                      &(struct catalog_entry){kind, event.name, event.alias, event.unit, event.description});
    }
    return r;
}

int catalog_walk_aliases(struct host *host, const struct pmu *pmu, catalog_visit_fn *visit, void *context)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/events", host->devices, pmu->name);
    AUTO(listing_release) struct listing files = {0};
    int r = listing_read(AT_FDCWD, path, &files);
    for (size_t i = 0; r == 0 && i < files.size; i++) {
        const char *name = files.entries[i]->d_name;
        AUTO(freep) char *terms = NULL;
        AUTO(freep) char *unit = NULL;
        /* NAME.unit, NAME.scale and the like describe NAME. */
        if (strchr(name, '.') || host_read_pmu(host, pmu, "events", name, "", &terms) < 0)
            continue;
        host_read_pmu(host, pmu, "events", name, ".unit", &unit);
        r = visit(context, &(struct catalog_entry){CATALOG_PMU, name, NULL, unit, terms});
    }
    return r;
}

size_t catalog_pmu_stem(const char *name)
{
    const char *mark = strrchr(name, '_');
    if (!mark)
        return strlen(name);
    size_t size = strlen(mark + 1);
    /* Two hex digits would take the model in armv8_cortex_a5 for a number, and three that of _a53. */
    const char *digits = size > 3 ? "0123456789abcdef" : "0123456789";
    return size > 0 && strspn(mark + 1, digits) == size ? (size_t)(mark - name) : strlen(name);
}

static int relay_alias(void *context, const struct catalog_entry *entry)
{
    const struct relay *relay = context;
    char name[2 * NAME_MAX];
    snprintf(name, sizeof name, "%.*s/%s/", (int)catalog_pmu_stem(relay->pmu), relay->pmu, entry->name);
    struct catalog_entry qualified = *entry;
    qualified.name = name;
    return relay->visit(relay->context, &qualified);
}

static int walk_pmus(struct host *host, catalog_visit_fn *visit, void *context)
{
    int r = host_load_pmus(host);
    for (size_t i = 0; r == 0 && i < host->n_pmus; i++) {
        const char *name = host->pmus[i].name, *before = i > 0 ? host->pmus[i - 1].name : "";
        size_t stem = catalog_pmu_stem(name);
        if (catalog_pmu_stem(before) != stem || strncmp(before, name, stem) != 0)
            r = catalog_walk_aliases(host, &host->pmus[i], relay_alias,
                                     &(struct relay){visit, context, name});
    }
    return r;
}

static int walk_system(int tracefs, const char *system, const char *events, catalog_visit_fn *visit,
                       void *context)
{
    char text[2 * NAME_MAX + sizeof "events//id"];
    snprintf(text, sizeof text, "events/%s", system);
    AUTO(listing_release) struct listing folders = {0};
    int r = listing_read(tracefs, text, &folders);
    for (size_t i = 0; r == 0 && i < folders.size; i++) {
        const char *event = folders.entries[i]->d_name;
        if (folders.entries[i]->d_type != DT_DIR || fnmatch(events, event, FNM_CASEFOLD) != 0)
            continue;
        /* Most of ftrace's own records have no id, and perf cannot open them. */
        snprintf(text, sizeof text, "events/%s/%s/id", system, event);
        if (strcmp(system, "ftrace") == 0 && faccessat(tracefs, text, F_OK, AT_EACCESS) < 0)
            continue;
        snprintf(text, sizeof text, "%s:%s", system, event);
        r = visit(context, &(struct catalog_entry){CATALOG_TRACEPOINT, text, .description = ""});
    }
    return r;
}

int catalog_walk_tracepoints(struct host *host, const char *systems, const char *events,
                             catalog_visit_fn *visit, void *context)
{
    int tracefs = host_tracefs(host);
    if (tracefs < 0)
        return 0;
    AUTO(listing_release) struct listing folders = {0};
    int r = listing_read(tracefs, "events", &folders);
    for (size_t i = 0; r == 0 && i < folders.size; i++)
        if (fnmatch(systems, folders.entries[i]->d_name, FNM_CASEFOLD) == 0)
            r = walk_system(tracefs, folders.entries[i]->d_name, events, visit, context);
    return r;
}

static int relay_vendor(void *context, const char *name, const char *description)
{
    const struct relay *relay = context;
    return relay->visit(relay->context,
                        &(struct catalog_entry){CATALOG_VENDOR, name, .description = description});
}

int catalog_walk(struct host *host, unsigned kinds, catalog_visit_fn *visit, void *context)
{
    int r = walk_generic(kinds, visit, context);
    if (r == 0 && (kinds & 1U << CATALOG_PMU))
        r = walk_pmus(host, visit, context);
    if (r == 0 && (kinds & 1U << CATALOG_TRACEPOINT))
        r = catalog_walk_tracepoints(host, "*", "*", visit, context);
    if (r == 0 && (kinds & 1U << CATALOG_VENDOR) && host_vendor(host))
        r = vendor_walk(host->vendor, relay_vendor, &(struct relay){visit, context});
    return r;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_size = strnlen(a, COMPARED_MAX), b_size = strnlen(b, COMPARED_MAX);
    size_t rows[3][COMPARED_MAX + 1] = {{0}};
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

static void offer_as(struct nearest *nearest, const char *name, const char *compared)
{
    size_t distance = edit_distance(nearest->typed, compared);
    if (nearest->name[0] && distance >= nearest->distance)
        return;
    nearest->distance = distance;
    snprintf(nearest->name, sizeof nearest->name, "%s", name);
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    offer_as(nearest, name, name);
}

int nearest_visit(void *context, const struct catalog_entry *entry)
{
    nearest_offer(context, entry->name);
    if (entry->alias)
        nearest_offer(context, entry->alias);
    /* People leave out a tracepoint's subsystem. */
    if (entry->kind == CATALOG_TRACEPOINT)
        offer_as(context, entry->name, strchr(entry->name, ':') + 1);
    return 0;
}
