/* io.perfd.Events: the events that this host has, and what a list of events means here. */

#include <fnmatch.h>
#include <math.h>

#include "daemon/daemon.h"
#include "daemon/errands.h"
#include "lib/base/text.h"
#include "lib/events/catalog.h"
#include "lib/events/resolve.h"
#include "lib/varlink/members.h"

#define PATTERNS_MAX 64

/* The worker's own copy of a request, and what it works with. */
struct inquiry {
    struct json_object *parameters;
    struct host host;
    struct buffer *reply;
};

static int prepare(void *context, const struct call *call, struct json_object *parameters, void **state,
                   struct reason *reason)
{
    struct inquiry *inquiry = *state = calloc(1, sizeof *inquiry);
    if (!inquiry || json_object_deep_copy(parameters, &inquiry->parameters, NULL) < 0)
        return -ENOMEM;
    return 0;
}

static void release(void *state)
{
    struct inquiry *inquiry = state;
    json_object_put(inquiry->parameters);
    free(inquiry);
}

static void add_member(struct buffer *out, const char *name, const char *bytes)
{
    if (!bytes || !*bytes)
        return;
    buffer_printf(out, ",\"%s\":", name);
    text_add_json_bytes(out, bytes, strlen(bytes));
}

static void begin_item(struct buffer *out, const char *name)
{
    buffer_add_text(out, out->size > 0 && out->data[out->size - 1] == '[' ? "{\"name\":" : ",{\"name\":");
    text_add_json_bytes(out, name, strlen(name));
}

static bool is_wanted(struct json_object *patterns, const struct catalog_entry *entry)
{
    for (size_t i = 0; i < list_length(patterns); i++) {
        const char *pattern = json_object_get_string(json_object_array_get_idx(patterns, i));
        const char *names[] = {entry->name, entry->alias ?: entry->name};
        for (size_t j = 0; j < ARRAY_SIZE(names); j++)
            if (strcasestr(names[j], pattern) || fnmatch(pattern, names[j], FNM_CASEFOLD) == 0)
                return true;
    }
    return list_length(patterns) == 0;
}

/* Only the kernel knows which of the generic events a PMU has. One kind of core is enough. */
static bool can_count(struct host *host, const char *name, struct reason *reason)
{
    AUTO(freep) char *copy = strdup(name);
    AUTO(evlist_release) struct evlist list = {0};
    if (!copy || resolve_event(host, copy, NULL, &list, reason) < 0)
        return false;
    const struct evspec *event = list.events;
    if (event->unavailable) {
        reason_format(reason, 0, "%s", event->unavailable);
        return false;
    }
    for (const struct evspec_pmu *pmu = event->pmus; pmu < event->pmus + event->n_pmus; pmu++) {
        struct perf_event_attr attr = pmu->attr;
        attr.disabled = true;
        AUTO(closep)
        int fd = evspec_open(name, &attr, 0, pmu->all_cpus ? -1 : cpulist_next(&pmu->cpus, 0), -1, 0, reason);
        if (fd >= 0)
            return true;
    }
    return event->n_pmus == 0;
}

static int add_entry(void *context, const struct catalog_entry *entry)
{
    struct inquiry *inquiry = context;
    if (!is_wanted(json_object_object_get(inquiry->parameters, "patterns"), entry))
        return 0;
    struct buffer *out = inquiry->reply;
    begin_item(out, entry->name);
    add_member(out, "kind", catalog_kind_names[entry->kind]);
    add_member(out, "alias", entry->alias);
    add_member(out, "unit", entry->unit);
    add_member(out, "description", entry->description);
    struct reason why = {"out of memory"};
    if (entry->kind <= CATALOG_CACHE && !can_count(&inquiry->host, entry->name, &why))
        add_member(out, "unavailable", why.text);
    buffer_add_char(out, '}');
    return 0;
}

static unsigned wanted_kinds(struct json_object *names)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < list_length(names); i++)
        for (unsigned kind = 0; kind < CATALOG_KINDS; kind++)
            if (strcmp(json_object_get_string(json_object_array_get_idx(names, i)),
                       catalog_kind_names[kind]) == 0)
                kinds |= 1U << kind;
    return kinds ?: ~0U;
}

static int run_list(void *state, struct buffer *reply, struct reason *reason)
{
    struct inquiry *inquiry = state;
    if (list_length(json_object_object_get(inquiry->parameters, "patterns")) > PATTERNS_MAX)
        return reason_set(reason, -E2BIG, "a request can have at most %d patterns", PATTERNS_MAX);
    struct host *host = &inquiry->host;
    host->devices = HOST_DEVICES;
    inquiry->reply = reply;
    unsigned kinds = wanted_kinds(json_object_object_get(inquiry->parameters, "kinds"));
    int r = host_load_pmus(host);
    /* libpfm goes by the processor's model, whether or not its counters can be reached. */
    if (host->n_cores == 0)
        kinds &= ~(1U << CATALOG_VENDOR);
    buffer_add_text(reply, "{\"events\":[");
    r = r ?: catalog_walk(host, kinds, add_entry, inquiry);
    buffer_add_char(reply, ']');
    if (host->has_tracefs && host->tracefs < 0)
        add_member(reply, "noTracepoints", host->tracefs_reason.text);
    if (host->has_vendor && !host->vendor)
        add_member(reply, "noVendorEvents", "libpfm4 is not installed");
    buffer_add_char(reply, '}');
    host_release(host);
    return r;
}

static void add_pmu(struct buffer *out, const struct evspec_pmu *pmu)
{
    const struct perf_event_attr *attr = &pmu->attr;
    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {
#define FIELD(name) {#name, attr->name}
        FIELD(type),         FIELD(config),        FIELD(config1),        FIELD(config2),
        FIELD(bp_type),      FIELD(sample_period), FIELD(freq),           FIELD(pinned),
        FIELD(exclusive),    FIELD(exclude_user),  FIELD(exclude_kernel), FIELD(exclude_hv),
        FIELD(exclude_idle), FIELD(exclude_host),  FIELD(exclude_guest),  FIELD(precise_ip),
#undef FIELD
    };
    begin_item(out, pmu->name);
    buffer_add_text(out, ",\"attr\":{");
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (i == 0 || fields[i].value)
            buffer_printf(out, "%s\"%s\":\"%#llx\"", i ? "," : "", fields[i].name,
                          (unsigned long long)fields[i].value);
    buffer_add_char(out, '}');
    if (!pmu->all_cpus) {
        buffer_add_text(out, ",\"cpus\":[");
        CPULIST_FOREACH (cpu, &pmu->cpus)
            buffer_printf(out, "%s%d", cpu == cpulist_next(&pmu->cpus, 0) ? "" : ",", cpu);
        buffer_add_char(out, ']');
    }
    buffer_add_char(out, '}');
}

static int run_resolve(void *state, struct buffer *reply, struct reason *reason)
{
    struct inquiry *inquiry = state;
    AUTO(evlist_release) struct evlist list = {0};
    int r = evlist_parse(&list, member_string(inquiry->parameters, "events"), reason);
    if (r < 0)
        return r;
    buffer_add_text(reply, "{\"events\":[");
    for (const struct evspec *event = list.events; event < list.events + list.n_events; event++) {
        begin_item(reply, event->name);
        add_member(reply, "unit", event->unit);
        add_member(reply, "unavailable", event->unavailable);
        buffer_printf(reply, ",\"scale\":%.17g,\"leader\":%zu,\"hostWide\":%s,\"pmus\":[",
                      isfinite(event->scale) ? event->scale : 1, event->leader,
                      event->host_wide ? "true" : "false");
        for (size_t i = 0; i < event->n_pmus; i++)
            add_pmu(reply, &event->pmus[i]);
        buffer_add_text(reply, "]}");
    }
    buffer_add_text(reply, "]}");
    return 0;
}

static void handle_list(struct call *call, struct json_object *parameters, void *errands)
{
    static const struct errand_type type = {prepare, run_list, release};
    errands_add(errands, &type, call, parameters);
}

static void handle_resolve(struct call *call, struct json_object *parameters, void *errands)
{
    static const struct errand_type type = {prepare, run_resolve, release};
    errands_add(errands, &type, call, parameters);
}

static const struct interface interface = {
    "io.perfd.Events",
    "# The events that this host has.\n"
    "interface io.perfd.Events\n\n"
    "type Kind (software, hardware, cache, pmu, tracepoint, vendor)\n\n"
    "# `unavailable` says why this host cannot count it.\n"
    "type Event (name: string, kind: Kind, alias: ?string, unit: ?string, description: ?string, "
    "unavailable: ?string)\n\n"
    "# `attr` has the fields of perf_event_attr that are set, in hex. Without `cpus`, it counts on all.\n"
    "type Pmu (name: string, attr: [string]string, cpus: ?[]int)\n\n"
    "# `leader` is the index of the first event of its group.\n"
    "type Resolved (name: string, unit: ?string, unavailable: ?string, scale: float, leader: int, "
    "hostWide: bool, pmus: []Pmu)\n\n"
    "# A pattern is a part of a name, or a glob. The last two say why a whole kind is missing.\n"
    "method List(patterns: ?[]string, kinds: ?[]Kind) -> "
    "(events: []Event, noTracepoints: ?string, noVendorEvents: ?string)\n\n"
    "# What a list in perf's syntax means on this host.\n"
    "method Resolve(events: string) -> (events: []Resolved)\n",
    (const struct method[]){{"List", handle_list}, {"Resolve", handle_resolve}, {0}},
};

static int start(struct daemon *daemon, struct reason *reason)
{
    daemon->event_list = calloc(1, sizeof *daemon->event_list);
    if (!daemon->event_list)
        return -ENOMEM;
    daemon->event_list->workers = daemon->workers;
    return server_add_interface(daemon->server, &interface, daemon->event_list);
}

static void stop(struct daemon *daemon)
{
    workers_drain(daemon->workers);
    free(TAKE(daemon->event_list));
}

const struct feature event_list_feature = {.start = start, .stop = stop};
