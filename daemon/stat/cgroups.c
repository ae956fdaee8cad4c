#include "daemon/stat/cgroups.h"

#include <inttypes.h>

#include "daemon/engine/engine.h"
#include "daemon/stat/tally.h"
#include "lib/base/clock.h"

/* The engine forgets removed cgroups, so their last counts are collected at least this often. */
#define COLLECT_NS NS_PER_S

struct cgroup_counts {
    struct job *job;
    struct cgroup_counts_options options;
    char **names; /* of the events, in the engine */
    bool shared, observing, wants_host, has_matched;
    struct engine *engine;
    struct engine_observer observer;
    struct event *collector;
    struct tally *tally;
};

/* For a cgroup, the two clocks are one. */
static struct perf_event_attr meaning_of(struct perf_event_attr attr)
{
    if (attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_TASK_CLOCK)
        attr.config = PERF_COUNT_SW_CPU_CLOCK;
    return attr;
}

static bool is_same_event(const struct evspec *a, const struct evspec *b)
{
    if (a->kind != b->kind || a->n_pmus != b->n_pmus)
        return false;
    for (size_t i = 0; i < a->n_pmus; i++) {
        struct perf_event_attr first = meaning_of(a->pmus[i].attr), second = meaning_of(b->pmus[i].attr);
        if (memcmp(&first, &second, sizeof first) != 0)
            return false;
    }
    return true;
}

/* By what they count, since "cs" is "context-switches". */
static const char *find_running(const struct snapshot *snapshot, const struct evspec *wanted)
{
    for (const struct snapshot_event *event = snapshot->events; event < snapshot->events + snapshot->n_events;
         event++) {
        AUTO(evlist_release) struct evlist list = {0};
        if (event->status == EVENT_PAUSED || event->status == EVENT_UNSUPPORTED)
            continue;
        if (evlist_parse(&list, event->name, NULL) < 0 ? strcmp(event->name, wanted->name) == 0
                                                       : is_same_event(list.events, wanted))
            return event->name;
    }
    return NULL;
}

/* The daemon's engine groups hardware events in its own way, and a user's group must be scheduled as one. */
static bool is_hardware_member(const struct evlist *list, size_t index)
{
    const struct evspec *spec = &list->events[index];
    return spec->leader != index && spec->n_pmus > 0 && spec->pmus[0].attr.type != PERF_TYPE_SOFTWARE;
}

DEFINE_CLEANUP(struct cgroup_counts *, cgroup_counts_free)

int cgroup_counts_new(struct job *job, const struct cgroup_counts_options *options,
                      struct cgroup_counts **counts)
{
    const struct evlist *list = options->list;
    AUTO(freep) const char **running = calloc(list->n_events, sizeof *running);
    AUTO(cgroup_counts_freep) struct cgroup_counts *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct cgroup_counts){job, *options, calloc(list->n_events, sizeof *made->names)};
    if (!running || !made->names)
        return -ENOMEM;

    made->shared = !job_target(job)->cpus_given && options->table->n_cpus == 0;
    for (size_t i = 0; made->shared && i < list->n_events; i++)
        if (!list->events[i].unavailable) {
            running[i] = find_running(options->running, &list->events[i]);
            made->shared = running[i] && !is_hardware_member(list, i);
        }
    for (size_t i = 0; i < list->n_events; i++)
        if (!list->events[i].unavailable &&
            !(made->names[i] = strdup(made->shared ? running[i] : list->events[i].name)))
            return -ENOMEM;
    for (size_t i = 0; i < options->selection->n_names; i++)
        made->wants_host |= !options->selection->names[i].path;
    int r = tally_new(options->selection, made->names, options->table, &made->tally);
    if (r == 0)
        *counts = TAKE(made);
    return r;
}

static int add_snapshot(void *context, const struct snapshot *snapshot)
{
    struct cgroup_counts *counts = context;
    for (size_t i = 0; i < counts->options.list->n_events; i++) {
        int index = counts->names[i] ? snapshot_find_event(snapshot, counts->names[i]) : -1;
        counts->options.table->events[i].supported |=
            index >= 0 && snapshot->events[index].status != EVENT_UNSUPPORTED;
    }
    return tally_update(counts->tally, snapshot);
}

static void add_share(void *context, const struct snapshot *snapshot, const struct engine_share *share)
{
    tally_add_share(((struct cgroup_counts *)context)->tally, snapshot, share);
}

static int update(struct cgroup_counts *counts)
{
    struct timeval period = clock_timeval(COLLECT_NS + COLLECT_NS / 10); /* never just before a -I 1000 */
    event_add(counts->collector, &period);
    if (counts->options.table->n_cpus > 0)
        return engine_read_shares(counts->engine,
                                  &(struct engine_share_reader){add_snapshot, add_share, counts});
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    if (counts->wants_host)
        engine_want_idle(counts->engine);
    return engine_snapshot(counts->engine, 0, &snapshot) ?: add_snapshot(counts, snapshot);
}

static void collect(int fd, short what, void *context)
{
    struct cgroup_counts *counts = context;
    int r = update(counts);
    if (r < 0)
        job_fail(counts->job, r, "cannot read the counts: %m");
}

static void collect_now(void *context)
{
    collect(-1, 0, context);
}

/* A name that matches nothing may be a cgroup yet to come. If that goes for all, it is more likely a typo. */
static void check_names(struct cgroup_counts *counts)
{
    const struct selection *selection = counts->options.selection;
    bool found = selection->n_patterns > 0;
    for (size_t i = 0; i < selection->n_names; i++)
        found |= selection->names[i].path && tally_has_seen(counts->tally, selection->names[i].path);
    for (size_t i = 0; i < selection->n_names; i++) {
        const struct selected *selected = &selection->names[i];
        if (!selected->path || tally_has_seen(counts->tally, selected->path))
            continue;
        if (found)
            job_say(counts->job, "There is no cgroup or unit \"%s\" now.", selected->name);
        else
            job_fail(counts->job, -ENOENT, "there is no cgroup or unit \"%s\"", selected->name);
    }
}

static void on_engine_ready(void *context, int r, const struct reason *reason)
{
    struct cgroup_counts *counts = context;
    if (r < 0) {
        job_fail(counts->job, r, "%s", reason->text);
        return;
    }
    counts->observer =
        (struct engine_observer){.crowded = collect_now, .changing = collect_now, .context = counts};
    engine_observe(counts->engine, &counts->observer);
    counts->observing = true;
    collect(-1, 0, counts);
    check_names(counts);
    counts->options.ready(counts->options.context);
}

int cgroup_counts_start(struct cgroup_counts *counts, struct daemon *daemon)
{
    counts->collector = evtimer_new(daemon->base, collect, counts);
    if (!counts->collector)
        return -ENOMEM;
    if (counts->shared) {
        counts->engine = daemon->engine;
        on_engine_ready(counts, 0, NULL);
        return 0;
    }
    const struct job_target *target = job_target(counts->job);
    struct engine_health health;
    engine_health(daemon->engine, &health);
    struct engine_options options = {
        .events = counts->options.text,
        .hierarchy = engine_hierarchy_option(daemon->engine),
        .max_cgroups = health.max_cgroups,
        .cpus = target->cpus_given ? &target->cpus : NULL,
        .by_cpu = counts->options.table->n_cpus > 0,
    };
    return engine_new(daemon->base, daemon->workers, &options, NULL, on_engine_ready, counts,
                      &counts->engine);
}

int cgroup_counts_enable(struct cgroup_counts *counts, const char *event, bool enabled)
{
    int r = update(counts);
    bool found = !event;
    for (size_t i = 0; i < counts->options.list->n_events; i++)
        if (!event || strcmp(event, counts->options.list->events[i].name) == 0) {
            tally_set_enabled(counts->tally, i, enabled);
            found = true;
        }
    return found ? r : -ENOENT;
}

/* A kind of core has events that the others lack. */
static void mark_absent(const struct evlist *list, struct stat_table *table)
{
    for (size_t cpu = 0; cpu < table->n_cpus; cpu++)
        for (size_t i = 0; i < list->n_events; i++) {
            const struct evspec *spec = &list->events[i];
            bool absent = spec->n_pmus > 0 && (spec->host_wide || !evspec_pmu_of(spec, table->cpus[cpu]));
            for (size_t cgroup = 0; absent && cgroup < table->n_cgroups; cgroup++)
                stat_table_row(table, cgroup, cpu)[i].absent = true;
        }
}

static void explain_omissions(struct cgroup_counts *counts)
{
    struct engine_health health = {0};
    if (counts->options.table->n_cpus > 0)
        engine_health(counts->engine, &health);
    if (health.lost_shares > 0)
        job_say(counts->job, "%" PRIu64 " turns of a cgroup on a CPU are left out, as perfd fell behind.",
                health.lost_shares);
    if (tally_dropped(counts->tally) > 0)
        job_say(counts->job, "%" PRIu64 " cgroups are left out, as there were too many: use -I.",
                tally_dropped(counts->tally));
    if (!counts->has_matched)
        job_say(counts->job, "No cgroup has matched.");
}

int cgroup_counts_read(struct cgroup_counts *counts)
{
    int r = update(counts) ?: tally_report(counts->tally, counts->options.table);
    if (r < 0)
        return r;
    mark_absent(counts->options.list, counts->options.table);
    counts->has_matched |= counts->options.table->n_cgroups > 0;
    if (job_ending(counts->job) != JOB_RUNNING)
        explain_omissions(counts);
    return r;
}

void cgroup_counts_free(struct cgroup_counts *counts)
{
    if (!counts)
        return;
    if (counts->observing)
        engine_unobserve(&counts->observer);
    if (counts->engine && !counts->shared)
        engine_free(counts->engine);
    if (counts->collector)
        event_free(counts->collector);
    tally_free(counts->tally);
    for (size_t i = 0; counts->names && i < counts->options.list->n_events; i++)
        free(counts->names[i]);
    free(counts->names);
    free(counts);
}
