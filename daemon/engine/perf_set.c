#include "daemon/engine/perf_set.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include "daemon/fdset.h"

struct opened {
    int fd, cpu;
    uint32_t position; /* in the plan */
    enum source source;
};

struct perf_set {
    struct opened *events; /* those that the programs read, in order of CPU */
    size_t n_events, capacity;
    struct packages packages;
    size_t n_owned; /* of both, in that order */
    struct fdset *fds;
};

struct opener {
    struct perf_set *set;
    struct plan *plan;
    bool opened[COUNTERS_MAX];
    struct reason *failures;
};

DEFINE_CLEANUP(struct perf_set *, perf_set_free)

static uint32_t map_index(int cpu, uint32_t bank, uint32_t position)
{
    return ((uint32_t)cpu * 2 + bank) * COUNTERS_MAX + position;
}

/* `*fd` is negative if the event is not to be had there. An error ends the whole change. */
static int open_one(struct opener *opener, uint32_t position, const struct evspec_pmu *pmu, int cpu,
                    int leader, int *fd)
{
    struct perf_set *set = opener->set;
    const struct planned *event = &opener->plan->events[position];
    if (array_reserve(&set->events, &set->capacity, set->n_events + 1, sizeof *set->events) < 0)
        return reason_set(&opener->failures[position], -ENOMEM, "%m");

    struct perf_event_attr attr = pmu->attr;
    attr.sample_period = attr.freq = attr.precise_ip = attr.inherit = 0;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.disabled = event->seat.source == SOURCE_NATIVE;
    attr.pinned = attr.pinned && leader < 0;
    *fd = evspec_open(event->spec->name, &attr, -1, cpu, leader, 0, &opener->failures[position]);
    if (*fd < 0)
        return *fd == -EMFILE || *fd == -ENFILE || *fd == -ENOMEM ? *fd : 0;
    if (event->seat.source != SOURCE_HOST) {
        set->events[set->n_events++] = (struct opened){*fd, cpu, position, event->seat.source};
    } else if (packages_add(&set->packages, *fd, event) < 0) {
        closep(fd);
        return reason_set(&opener->failures[position], -ENOMEM, "%m");
    }
    opener->opened[position] = true;
    return 0;
}

static bool is_wanted(const struct planned *event, bool paused)
{
    return event->needs_perf && !event->absent.text[0] &&
           !(paused && (event->seat.source == SOURCE_PMU || event->seat.source == SOURCE_HOST));
}

/* Software events always count, so they stand alone even where they were listed in a group. */
static int open_cpu(struct opener *opener, int cpu, bool paused, struct reason *reason)
{
    int leader = -1;
    size_t group = SIZE_MAX;
    for (uint32_t position = 0; position < opener->plan->n_events; position++) {
        const struct planned *event = &opener->plan->events[position];
        if (!is_wanted(event, paused) || event->seat.source == SOURCE_HOST)
            continue;
        const struct evspec_pmu *pmu = evspec_pmu_of(event->spec, cpu);
        bool on_pmu = event->seat.source == SOURCE_PMU, joins = on_pmu && event->spec->leader == group;
        int fd = -1, r = pmu ? open_one(opener, position, pmu, cpu, joins ? leader : -1, &fd) : 0;
        if (r < 0)
            return reason_set(reason, r, "%s", opener->failures[position].text);
        if (fd >= 0 && on_pmu && !joins) {
            leader = fd;
            group = event->spec->leader;
        }
    }
    return 0;
}

static int open_host(struct opener *opener, uint32_t position, const struct cpulist *online,
                     struct reason *reason)
{
    const struct evspec *spec = opener->plan->events[position].spec;
    for (const struct evspec_pmu *pmu = spec->pmus; pmu < spec->pmus + spec->n_pmus; pmu++)
        CPULIST_FOREACH (cpu, pmu->all_cpus ? online : &pmu->cpus) {
            int fd, r = open_one(opener, position, pmu, cpu, -1, &fd);
            if (r < 0)
                return reason_set(reason, r, "%s", opener->failures[position].text);
        }
    return 0;
}

static int fill_idle_banks(const struct perf_set *set, const struct kernel *kernel)
{
    for (const struct opened *event = set->events; event < set->events + set->n_events; event++) {
        uint32_t index = map_index(event->cpu, !kernel->cpus[event->cpu].bank, event->position);
        int r = bpf_map_update_elem(kernel->fds[KERNEL_PERF_EVENTS], &index, &event->fd, BPF_ANY);
        if (r < 0)
            return r;
    }
    return 0;
}

int perf_set_open(struct plan *plan, const struct kernel *kernel, bool paused, struct perf_set **set,
                  struct reason *reason)
{
    AUTO(perf_set_freep) struct perf_set *made = calloc(1, sizeof *made);
    AUTO(freep) struct reason *failures = calloc(COUNTERS_MAX, sizeof *failures);
    struct cpulist online;
    int r = made && failures ? cpulist_read(CPULIST_ONLINE, &online) : -ENOMEM;
    if (r < 0)
        return reason_set(reason, r, "cannot list the online CPUs: %m");

    struct opener opener = {.set = made, .plan = plan, .failures = failures};
    CPULIST_FOREACH (cpu, &online)
        if (!kernel->cpus[cpu].left_out && (r = open_cpu(&opener, cpu, paused, reason)) < 0)
            return r;
    if ((r = fill_idle_banks(made, kernel)) < 0)
        return reason_set(reason, r, "cannot hand the perf events to BPF: %m");

    for (uint32_t position = 0; position < plan->n_events; position++) {
        struct planned *event = &plan->events[position];
        if (!is_wanted(event, paused))
            continue;
        if (event->seat.source == SOURCE_HOST && (r = open_host(&opener, position, &online, reason)) < 0)
            return r;
        if (!opener.opened[position])
            reason_format(&event->absent, 0, "%s",
                          failures[position].text[0] ? failures[position].text
                                                     : "none of its CPUs is online");
    }
    *set = TAKE(made);
    return 0;
}

int perf_set_adopt(struct ledger *ledger, const struct engine_store *store, struct perf_set **set)
{
    AUTO(perf_set_freep) struct perf_set *made = calloc(1, sizeof *made);
    int r = made ? packages_adopt(&made->packages, ledger, store) : -ENOMEM;
    if (r == 0)
        *set = TAKE(made);
    return r;
}

static size_t count_fds(const struct perf_set *set)
{
    return set->n_events + set->packages.n_events;
}

static int nth_fd(const struct perf_set *set, size_t index)
{
    return index < set->n_events ? set->events[index].fd : set->packages.events[index - set->n_events].fd;
}

int perf_set_own(struct perf_set *set, struct event_base *base, struct workers *workers)
{
    int r = fdset_new(base, workers, NULL, NULL, &set->fds);
    while (r >= 0 && set->n_owned < count_fds(set))
        r = fdset_add(set->fds, nth_fd(set, set->n_owned++), FDSET_PERF_EVENT, NULL, NULL);
    return r;
}

/* Takes that CPU's events from `*next` on, and says whether it counts. */
static bool bind_cpu(const struct perf_set *set, const struct plan *plan, const struct kernel *kernel,
                     int cpu, struct opened **next)
{
    struct cpu_state *state = &kernel->cpus[cpu];
    struct control *control = kernel->control;
    uint32_t old_bank = state->bank;
    control->bank = !old_bank;
    control->n_bindings = 0;
    for (; *next < set->events + set->n_events && (*next)->cpu == cpu; ++*next) {
        const struct opened *event = *next;
        const uint8_t *columns = plan->events[event->position].seat.columns;
        if (event->source != SOURCE_NATIVE)
            control->bindings[control->n_bindings++] = (struct binding){
                .index = map_index(cpu, !old_bank, event->position),
                .columns = {columns[0], columns[1], columns[2]},
                .on_pmu = event->source == SOURCE_PMU,
            };
    }
    if (state->left_out || kernel_request(kernel, cpu, REQUEST_BIND) < 0) {
        /* It is offline. Its old events are dead, and their columns may be others' when it returns. */
        state->n_plain = state->n_pmu = 0;
        return false;
    }
    for (uint32_t position = 0; position < COUNTERS_MAX; position++) {
        uint32_t index = map_index(cpu, old_bank, position);
        bpf_map_delete_elem(kernel->fds[KERNEL_PERF_EVENTS], &index);
    }
    return true;
}

unsigned perf_set_bind(struct perf_set *set, const struct plan *plan, const struct kernel *kernel)
{
    kernel->control->n_blocks = plan->n_blocks;
    kernel->control->count_wait = plan->count_wait;
    struct opened *next = set->events;
    unsigned n_cpus = 0;
    for (uint32_t cpu = 0; cpu < kernel->shape.n_cpus; cpu++)
        n_cpus += bind_cpu(set, plan, kernel, (int)cpu, &next);
    return n_cpus;
}

void perf_set_stop(const struct perf_set *set)
{
    for (size_t i = 0; i < count_fds(set); i++)
        if (i >= set->n_events || set->events[i].source == SOURCE_PMU)
            ioctl(nth_fd(set, i), PERF_EVENT_IOC_DISABLE, 0);
}

void perf_set_revive(const struct perf_set *set, const struct plan *plan, size_t position)
{
    for (size_t i = 0; i < count_fds(set); i++)
        if (i < set->n_events ? set->events[i].position == position
                              : set->packages.events[i - set->n_events].planned == &plan->events[position])
            ioctl(nth_fd(set, i), PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP);
}

struct packages *perf_set_packages(struct perf_set *set)
{
    return &set->packages;
}

void perf_set_free(struct perf_set *set)
{
    if (!set)
        return;
    if (set->fds)
        fdset_free(set->fds);
    for (size_t i = set->n_owned; i < count_fds(set); i++)
        close(nth_fd(set, i));
    packages_release(&set->packages);
    free(set->events);
    free(set);
}
