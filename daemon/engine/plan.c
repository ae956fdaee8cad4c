#include "daemon/engine/plan.h"

#include <stdatomic.h>
#include <string.h>

#define DEFAULT_WORD "default"
#define DEFAULT_EVENTS                                                                                       \
    "cpu-time,cpu-clock,context-switches,cpu-migrations,page-faults,minor-faults,major-faults,"              \
    "cycles,instructions,cache-misses,branch-misses"

_Static_assert(COUNTERS_MAX == SNAPSHOT_EVENTS_MAX, "a snapshot holds every event");
_Static_assert(COLUMN_FIRST_FREE + COUNTERS_MAX * PARTS <= COLUMNS_MAX, "any list of events has room");

/* The scheduler's own column that holds exactly what perf would count, or -1. */
static int native_column(const struct evspec *spec)
{
    if (spec->kind != EVSPEC_PERF)
        return spec->kind == EVSPEC_CPU_TIME ? COLUMN_RUNTIME : COLUMN_WAIT;
    /* As a perf event, this one could fire after the program has charged the task that it belongs to. */
    if (strcmp(spec->name, "sched:sched_switch") == 0)
        return COLUMN_SWITCHES;
    const struct perf_event_attr *attr = &spec->pmus[0].attr;
    if (attr->type != PERF_TYPE_SOFTWARE)
        return -1;
    switch (attr->config) {
    case PERF_COUNT_SW_CPU_CLOCK:
    case PERF_COUNT_SW_TASK_CLOCK:
        return COLUMN_CLOCK;
    case PERF_COUNT_SW_CONTEXT_SWITCHES:
        return attr->exclude_kernel ? -1 : COLUMN_SWITCHES;
    case PERF_COUNT_SW_CPU_MIGRATIONS:
        return attr->exclude_kernel ? -1 : COLUMN_MIGRATIONS;
    default:
        return -1;
    }
}

/* Tells apart two events of one name. A PMU's CPUs are left out, since they change with hotplug. */
static uint64_t signature(const struct evspec *spec)
{
    uint64_t hash = spec->kind;
    for (size_t i = 0; i < spec->n_pmus; i++) {
        const struct perf_event_attr *attr = &spec->pmus[i].attr;
        uint64_t excluded = attr->exclude_user | attr->exclude_kernel << 1 | attr->exclude_hv << 2 |
                            attr->exclude_host << 3 | attr->exclude_guest << 4 | attr->exclude_idle << 5;
        const uint64_t words[] = {attr->type, attr->config, attr->config1, attr->config2, excluded};
        for (size_t w = 0; w < ARRAY_SIZE(words); w++)
            hash = (hash ^ hash >> 32 ^ words[w]) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static void choose_source(struct planned *event)
{
    const struct evspec *spec = event->spec;
    if (spec->unavailable) {
        reason_format(&event->absent, 0, "%s", spec->unavailable);
        return;
    }
    int column = spec->host_wide ? -1 : native_column(spec);
    event->needs_perf = column < 0 || column == COLUMN_MIGRATIONS;
    if (column >= 0) {
        event->seat.source = SOURCE_NATIVE;
        event->seat.columns[PART_COUNT] = (uint8_t)column;
    } else if (spec->host_wide) {
        event->seat.source = SOURCE_HOST;
    } else {
        uint32_t type = spec->pmus[0].attr.type;
        event->seat.source =
            type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT ? SOURCE_PLAIN : SOURCE_PMU;
    }
}

static int add_event(struct plan *plan, const struct evspec *spec, struct reason *reason)
{
    struct planned event = {.spec = spec, .seat.signature = signature(spec), .seat_index = -1};
    if ((size_t)snprintf(event.seat.name, sizeof event.seat.name, "%s", spec->name) >= sizeof event.seat.name)
        return reason_set(reason, -ENAMETOOLONG,
                          "the event \"%.60s...\" needs a shorter name: give it name=", spec->name);
    for (size_t i = 0; i < plan->n_events; i++) {
        const struct seat *other = &plan->events[i].seat;
        if (strcmp(other->name, spec->name) != 0)
            continue;
        if (other->signature != event.seat.signature)
            return reason_set(reason, -EINVAL, "two different events are named \"%s\"", spec->name);
        return 0;
    }
    if (plan->n_events == COUNTERS_MAX)
        return reason_set(reason, -E2BIG,
                          "too many events: at most %d can be counted per cgroup, and %zu are listed",
                          COUNTERS_MAX, plan->list.n_events);
    choose_source(&event);
    plan->count_wait = plan->count_wait || spec->kind == EVSPEC_WAIT_TIME;
    plan->events[plan->n_events++] = event;
    return 0;
}

/* Takes each item "default" out of a list, and says whether there was one. */
static bool strip_default(char *list)
{
    bool found = false;
    char *out = list;
    for (const char *item = list; *item;) {
        size_t size = strcspn(item, ","), start = strspn(item, " \t");
        bool is_default = strncasecmp(item + start, DEFAULT_WORD, strlen(DEFAULT_WORD)) == 0;
        start += is_default ? strlen(DEFAULT_WORD) : 0;
        is_default = is_default && start + strspn(item + start, " \t") == size;
        size += item[size] == ',';
        if (!is_default)
            out = (char *)memmove(out, item, size) + size;
        found = found || is_default;
        item += size;
    }
    out -= found && out > list && out[-1] == ',';
    *out = '\0';
    return found;
}

static int add_events(struct plan *plan, size_t n_defaults, struct reason *reason)
{
    for (size_t i = 0; i < plan->list.n_events; i++) {
        const struct evspec *spec = &plan->list.events[i];
        int r = add_event(plan, spec, reason);
        if (r < 0)
            return r;
        if (i < n_defaults && i + DEFAULT_HARDWARE_COUNT >= n_defaults)
            plan->default_hardware[i + DEFAULT_HARDWARE_COUNT - n_defaults] = &plan->events[i];
        for (size_t h = 0; i >= n_defaults && h < DEFAULT_HARDWARE_COUNT; h++)
            if (plan->default_hardware[h] && strcmp(plan->default_hardware[h]->spec->name, spec->name) == 0)
                plan->default_hardware[h] = NULL;
    }
    return 0;
}

int plan_new(const char *events, struct plan **plan, struct reason *reason)
{
    AUTO(plan_freep) struct plan *made = calloc(1, sizeof *made);
    AUTO(freep) char *named = strdup(events ?: DEFAULT_WORD);
    if (!made || !named)
        return reason_set(reason, -ENOMEM, "%m");
    int r = strip_default(named) ? evlist_parse(&made->list, DEFAULT_EVENTS, reason) : 0;
    size_t n_defaults = made->list.n_events;
    if (r >= 0 && (named[0] || n_defaults == 0))
        r = evlist_parse(&made->list, named, reason);
    if (r < 0 || (r = add_events(made, n_defaults, reason)) < 0)
        return r;
    *plan = TAKE(made);
    return 0;
}

void plan_free(struct plan *plan)
{
    if (plan)
        evlist_release(&plan->list);
    free(plan);
}

static unsigned own_columns(enum source source)
{
    return source == SOURCE_PMU ? PARTS : source == SOURCE_PLAIN;
}

static int find_seated(const struct seat *seats, const struct seat *wanted)
{
    for (int i = 0; i < COUNTERS_MAX; i++)
        if (seats[i].generation && seats[i].signature == wanted->signature &&
            seats[i].source == wanted->source && strcmp(seats[i].name, wanted->name) == 0)
            return i;
    return -1;
}

static unsigned take_first_free(bool *taken, unsigned from)
{
    while (taken[from])
        from++;
    taken[from] = true;
    return from;
}

void plan_find_seats(struct plan *plan, const struct seat *seats)
{
    bool seat_taken[COUNTERS_MAX] = {0}, column_taken[COLUMNS_MAX] = {0};
    for (struct planned *event = plan->events; event < plan->events + plan->n_events; event++) {
        event->seat_index = find_seated(seats, &event->seat);
        if (event->seat_index < 0)
            continue;
        event->seat = seats[event->seat_index];
        seat_taken[event->seat_index] = true;
        for (unsigned part = 0; part < own_columns(event->seat.source); part++)
            column_taken[event->seat.columns[part]] = true;
    }
    for (struct planned *event = plan->events; event < plan->events + plan->n_events; event++) {
        if (event->seat_index >= 0 || event->absent.text[0])
            continue;
        event->seat_index = (int)take_first_free(seat_taken, 0);
        for (unsigned part = 0; part < own_columns(event->seat.source); part++)
            event->seat.columns[part] = (uint8_t)take_first_free(column_taken, COLUMN_FIRST_FREE);
    }
    plan->n_blocks = 1;
    for (unsigned column = 0; column < COLUMNS_MAX; column++)
        if (column_taken[column])
            plan->n_blocks = column / BLOCK_COLUMNS + 1;
}

void plan_take_seats(struct plan *plan, struct ledger *ledger, const struct kernel *kernel, uint32_t n_slots)
{
    bool stays[COUNTERS_MAX] = {0};
    for (size_t i = 0; i < plan->n_events; i++)
        if (plan->events[i].seat.generation)
            stays[plan->events[i].seat_index] = true;
    for (unsigned index = 0; index < COUNTERS_MAX; index++)
        if (!stays[index])
            ledger->seats[index].generation = 0;
    atomic_signal_fence(memory_order_seq_cst);

    for (struct planned *event = plan->events; event < plan->events + plan->n_events; event++) {
        if (event->seat_index < 0 || event->seat.generation)
            continue;
        ledger_seat(ledger, kernel, n_slots, (unsigned)event->seat_index, &event->seat);
        event->seat = ledger->seats[event->seat_index];
    }
}
