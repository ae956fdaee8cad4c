#include "lib/events/resolve.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/hw_breakpoint.h>

#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/events/catalog.h"
#include "lib/events/modifiers.h"
#include "lib/events/terms.h"
#include "lib/events/vendor.h"

#define NO_PMU "this host has no hardware counters (a virtual machine needs its PMU passed through)"

/* What other hosts have. One configuration serves a fleet, so lacking these is no spelling mistake. */
#define KNOWN_PMUS                                                                                           \
    "@(cpu|cpu_core|cpu_atom|cpu_lowpower|msr|power|power_core|cstate_*|uncore_*|intel_pt|intel_bts|i915*|"  \
    "amd_*|ibs_op|ibs_fetch|arm_*|armv[89]_*|cs_etm|smmuv3_*|hisi_*|ali_drw*|nvidia_*|kprobe|uprobe)"
#define KNOWN_ALIASES                                                                                        \
    "@(aperf|mperf|pperf|irperf|ptsc|smi|cpu_thermal_margin|energy-@(pkg|cores|core|ram|gpu|psys)|"          \
    "c+([0-9])-residency|slots|topdown-*|mem-loads|mem-stores)"
#define KNOWN_SYSTEMS "@(syscalls|kvm|kvmmmu|ext4|jbd2|xfs|btrfs|nfs|nfs4|nfsd|sunrpc|nvme|scsi|bridge|mlx5)"

struct request {
    struct host *host;
    char *name;
    const char *terms;
    struct evlist *list;
    struct reason *reason;
};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static int add_event(const struct request *request, struct evspec **event)
{
    struct evlist *list = request->list;
    if (list->n_events == EVLIST_MAX)
        return reason_set(request->reason, -E2BIG, "a list can have at most %d events", EVLIST_MAX);
    size_t capacity = list->n_events;
    if ((capacity & (capacity - 1)) == 0 &&
        array_reserve(&list->events, &capacity, list->n_events + 1, sizeof *list->events) < 0)
        return -ENOMEM;
    *event = &list->events[list->n_events++];
    **event = (struct evspec){.scale = 1};
    return 0;
}

/* Only name= matters to an event that cannot be opened. */
static int mark_unavailable(const struct request *request, struct evspec *event, const char *why)
{
    AUTO(freep) char *copy = strdup(request->terms ?: "");
    event->unavailable = strdup(why);
    if (!copy || !event->unavailable)
        return -ENOMEM;
    for (char *rest = copy, *term; (term = terms_next(&rest));)
        if (strncmp(term, "name=", strlen("name=")) == 0)
            return terms_apply(request->host, event, &(struct evspec_pmu){0}, term, request->reason) ?: 1;
    return 1;
}

static int add_unavailable(const struct request *request, const char *why)
{
    struct evspec *event;
    return add_event(request, &event) ?: mark_unavailable(request, event, why);
}

/* Adds a PMU to the event, refined by `terms`. */
static int add_target(const struct request *request, struct evspec *event, const struct pmu *pmu,
                      struct perf_event_attr attr, const char *terms)
{
    struct evspec_pmu *targets = reallocarray(event->pmus, event->n_pmus + 1, sizeof *targets);
    if (!targets)
        return -ENOMEM;
    event->pmus = targets;
    struct evspec_pmu *target = &targets[event->n_pmus];
    *target = (struct evspec_pmu){.attr = attr, .all_cpus = pmu->all_cpus, .cpus = pmu->cpus};
    memcpy(target->name, pmu->name, sizeof target->name);
    target->attr.size = sizeof attr;
    /* perf asks every PMU to leave guests out, and asks again without that when one refuses. */
    target->attr.exclude_guest = pmu->core || attr.type < PERF_TYPE_MAX;
    int r = terms ? terms_apply(request->host, event, target, terms, request->reason) : 0;
    if (r < 0)
        return r;
    event->n_pmus++;
    event->host_wide |= pmu->host_wide;
    return 0;
}

static int add_builtin(const struct request *request, struct evspec *event, const char *name,
                       struct perf_event_attr attr)
{
    struct pmu pmu = {.all_cpus = true};
    snprintf(pmu.name, sizeof pmu.name, "%s", name);
    return add_target(request, event, &pmu, attr, request->terms);
}

/* From here on, 1 means that the name was found, and 0 that it is of another kind. */
static int add_cores(const struct request *request, struct evspec *event, const struct generic_event *generic)
{
    const struct host *host = request->host;
    int r = 0;
    for (size_t i = 0; r == 0 && i < host->n_pmus; i++)
        if (host->pmus[i].core) {
            struct perf_event_attr attr = {0};
            terms_set_generic(host, &host->pmus[i], generic, &attr);
            r = add_target(request, event, &host->pmus[i], attr, request->terms);
        }
    return r ?: event->n_pmus > 0 ? 1 : mark_unavailable(request, event, NO_PMU);
}

static int resolve_generic(const struct request *request)
{
    struct generic_event generic;
    if (!generic_find(request->name, &generic))
        return 0;
    memcpy(request->name, generic.name, strlen(generic.name));
    struct evspec *event;
    int r = add_event(request, &event);
    if (r < 0)
        return r;
    event->kind = generic.kind;
    snprintf(event->unit, sizeof event->unit, "%s", generic.unit ?: "");
    if (generic.kind != EVSPEC_PERF)
        return request->terms ? reason_set(request->reason, -EINVAL, "it takes no terms") : 1;
    if (generic.type != PERF_TYPE_SOFTWARE)
        return host_load_pmus(request->host) ?: add_cores(request, event, &generic);
    struct perf_event_attr attr = {.type = generic.type, .config = generic.config};
    return add_builtin(request, event, "software", attr) ?: 1;
}

/* mem:ADDRESS[/LENGTH][:ACCESS] */
static int resolve_breakpoint(const struct request *request)
{
    if (strncmp(request->name, "mem:", strlen("mem:")) != 0)
        return 0;
    AUTO(freep) char *copy = strdup(request->name + strlen("mem:"));
    if (!copy)
        return -ENOMEM;
    char *access = copy, *length = strsep(&access, ":"), *address = strsep(&length, "/");
    const char *letters = access ?: "rw";
    uint32_t type = (strchr(letters, 'r') ? HW_BREAKPOINT_R : 0) |
                    (strchr(letters, 'w') ? HW_BREAKPOINT_W : 0) |
                    (strchr(letters, 'x') ? HW_BREAKPOINT_X : 0);
#ifdef __x86_64__
    uint64_t where, size = type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
#else
    uint64_t where, size = HW_BREAKPOINT_LEN_4;
#endif
    if (!type || letters[strspn(letters, "rwx")] || units_parse_number(address, &where, NULL) < 0 ||
        (length && units_parse_number(length, &size, NULL) < 0))
        return reason_set(request->reason, -EINVAL, "a breakpoint is written mem:ADDRESS[/LENGTH][:rwx]");
    struct perf_event_attr attr = {
        .type = PERF_TYPE_BREAKPOINT, .bp_type = type, .bp_addr = where, .bp_len = size};
    struct evspec *event;
    return add_event(request, &event) ?: add_builtin(request, event, "breakpoint", attr) ?: 1;
}

/* "uncore_imc" and "imc" stand for uncore_imc_0, _1 and so on, and "cpu" for every kind of core. */
static bool pmu_matches(const struct pmu *pmu, const char *pattern)
{
    char stem[sizeof pmu->name];
    snprintf(stem, sizeof stem, "%.*s", (int)catalog_pmu_stem(pmu->name), pmu->name);
    size_t prefix = strncmp(stem, "uncore_", strlen("uncore_")) == 0 ? strlen("uncore_") : 0;
    const char *names[] = {pmu->name, stem, pmu->name + prefix, stem + prefix, pmu->core ? "cpu" : stem};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (fnmatch(pattern, names[i], FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* TYPE:CONFIG, as numbers. */
static int resolve_numeric(const struct request *request)
{
    char *end;
    if (!isdigit((unsigned char)request->name[0]))
        return 0;
    uint64_t config, type = strtoull(request->name, &end, 10);
    if (*end != ':' || type > UINT32_MAX || units_parse_number(end + 1, &config, NULL) < 0)
        return 0;
    struct perf_event_attr attr = {.type = (uint32_t)type, .config = config};
    bool on_core = type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
    struct evspec *event;
    int r = add_event(request, &event) ?: host_load_pmus(request->host);
    if (r < 0)
        return r;
    if (on_core)
        return add_cores(request, event, &(struct generic_event){.type = attr.type, .config = config});
    for (size_t i = 0; i < request->host->n_pmus; i++)
        if (request->host->pmus[i].type == type)
            return add_target(request, event, &request->host->pmus[i], attr, request->terms) ?: 1;
    return mark_unavailable(request, event, "this host has no PMU of that type");
}

static bool has_alias(const struct host *host, const struct pmu *pmu, const char *name)
{
    AUTO(freep) char *definition = NULL;
    return !strchr(name, '.') && host_read_pmu(host, pmu, "events", name, "", &definition) == 0;
}

/* PMU/TERMS/, or else the name of an event in sysfs without its PMU. */
static int resolve_on_pmus(const struct request *request, bool by_alias)
{
    struct host *host = request->host;
    AUTO(freep) char *terms = NULL;
    if (asprintf(&terms, "%s,%s", by_alias ? request->name : "", request->terms ?: "") < 0) {
        terms = NULL;
        return -ENOMEM;
    }
    struct evspec *event = NULL;
    for (const struct pmu *pmu = host->pmus; pmu < host->pmus + host->n_pmus; pmu++) {
        if (by_alias ? !has_alias(host, pmu, request->name) : !pmu_matches(pmu, request->name))
            continue;
        int r = event ? 0 : add_event(request, &event);
        r = r ?: add_target(request, event, pmu, (struct perf_event_attr){.type = pmu->type}, terms);
        /* A term that only some of the PMUs have narrows the event to those. */
        if (r < 0 && r != -ENOENT)
            return r;
    }
    if (!event || event->n_pmus > 0)
        return event != NULL;
    char *rest = terms, *first = terms_next(&rest);
    if (first && matches(KNOWN_ALIASES, first))
        return mark_unavailable(request, event, "this host's PMU does not offer it");
    return -ENOENT;
}

static int add_tracepoint(void *context, const struct catalog_entry *entry)
{
    const struct request *request = context;
    struct evspec *event;
    int r = add_event(request, &event);
    if (r < 0)
        return r;
    event->tracepoint = strdup(entry->name);
    if (!event->tracepoint)
        return -ENOMEM;
    *strchr(event->tracepoint, ':') = '/';

    char path[PATH_MAX];
    snprintf(path, sizeof path, "events/%s/id", event->tracepoint);
    uint64_t id;
    r = file_read_number(request->host->tracefs, path, &id);
    if (r < 0)
        return reason_set(request->reason, r, "cannot read %s in tracefs: %m", path);
    return add_builtin(request, event, "tracepoint",
                       (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT, .config = id});
}

static int stop_walk(void *context, const struct catalog_entry *entry)
{
    return 1;
}

static int resolve_tracepoints(const struct request *request)
{
    const char *colon = strchr(request->name, ':');
    if (!colon || strchr(colon + 1, ':'))
        return 0;
    AUTO(freep) char *system = strndup(request->name, (size_t)(colon - request->name));
    if (!system)
        return -ENOMEM;
    size_t before = request->list->n_events;
    int r = catalog_walk_tracepoints(request->host, system, colon + 1, add_tracepoint, (void *)request);
    if (r < 0 || request->list->n_events > before)
        return r ?: 1;
    if (request->host->tracefs >= 0 && matches(KNOWN_SYSTEMS, system) &&
        catalog_walk_tracepoints(request->host, system, "*", stop_walk, NULL) == 0)
        return add_unavailable(request, "this kernel lacks the subsystem, or its module is not loaded");
    return 0;
}

static int resolve_vendor(const struct request *request)
{
    struct host *host = request->host;
    if (!host_vendor(host))
        return 0;
    AUTO(freep) struct perf_event_attr *attrs = calloc(host->n_pmus + 1, sizeof *attrs);
    if (!attrs)
        return -ENOMEM;
    struct reason why;
    int found = vendor_encode(host->vendor, request->name, attrs, host->n_pmus + 1, &why);
    if (found == -ENODEV)
        return add_unavailable(request, why.text);
    if (found < 0)
        return 0;

    struct evspec *event;
    int r = add_event(request, &event);
    for (const struct pmu *pmu = host->pmus; pmu < host->pmus + host->n_pmus; pmu++)
        for (int i = 0; r == 0 && i < found; i++)
            if (host_pmu_has_type(host, pmu, attrs[i].type)) {
                r = add_target(request, event, pmu, attrs[i], request->terms);
                break;
            }
    const char *lack = host->n_cores > 0 ? "the kernel has no driver for its PMU" : NO_PMU;
    return r ?: event->n_pmus > 0 ? 1 : mark_unavailable(request, event, lack);
}

static int resolve_absent(const struct request *request)
{
    struct host *host = request->host;
    struct reason why;
    if (request->terms && matches(KNOWN_PMUS, request->name)) {
        reason_format(&why, 0, "this host has no PMU \"%s\"", request->name);
        return add_unavailable(request,
                               host->n_cores == 0 && matches("cpu*", request->name) ? NO_PMU : why.text);
    }
    if (matches(KNOWN_ALIASES, request->name))
        return add_unavailable(request, "no PMU of this host offers it");

    char *colon = strchr(request->name, ':');
    if (!colon)
        return 0;
    struct generic_event generic;
    *colon = '\0';
    bool bad_modifier = generic_find(request->name, &generic);
    *colon = ':';
    if (bad_modifier)
        return reason_set(request->reason, -EINVAL, "the modifiers are " MODIFIER_LETTERS);
    return host_tracefs(host) < 0 ? add_unavailable(request, host->tracefs_reason.text) : 0;
}

static int misspelt(const struct request *request)
{
    struct host *host = request->host;
    struct nearest nearest = {request->name};
    for (size_t i = 0; request->terms && i < host->n_pmus; i++)
        nearest_offer(&nearest, host->pmus[i].name);
    catalog_walk(host, ~0U, nearest_visit, &nearest);
    return reason_set(request->reason, -ENOENT,
                      "there is no such %s; the nearest is \"%s\" (see perfctl list%s)",
                      request->terms ? "PMU or event" : "event", nearest.name,
                      host->vendor ? "" : "; vendors' names need libpfm4, which is not installed");
}

int resolve_event(struct host *host, char *name, const char *terms, struct evlist *list,
                  struct reason *reason)
{
    const struct request request = {host, name, terms, list, reason};
    /* From the cheapest source to the dearest. */
    int r = resolve_generic(&request) ?: resolve_breakpoint(&request) ?: resolve_numeric(&request);
    r = r ?: resolve_tracepoints(&request);
    r = r ?: host_load_pmus(host);
    r = r ?: terms ? resolve_on_pmus(&request, false) : 0;
    r = r ?: resolve_on_pmus(&request, true);
    if (r == 0 && !(terms && matches(KNOWN_PMUS, name)))
        r = resolve_vendor(&request);
    r = r ?: resolve_absent(&request) ?: misspelt(&request);
    return MIN(r, 0);
}
