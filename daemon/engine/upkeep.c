/* What the engine does unasked: follows notices, forgets removed cgroups, and finds missed ones. */

#include <bpf/libbpf.h>

#include "daemon/engine/state.h"
#include "lib/base/clock.h"

#define UPKEEP_NS (10 * NS_PER_S)
#define NOTICES_PER_TURN 64

/* At the limit, a walk can only recount what is left out. */
#define WALK_AGAIN_NS NS_PER_S
#define WALK_AGAIN_WHEN_FULL_NS (300 * NS_PER_S)

uint32_t upkeep_removed_limit(const struct engine *engine)
{
    /* Removed cgroups give way to living ones, and leave room for a burst of new ones. */
    uint32_t max = engine->settings->max_cgroups, room = max - max / 8;
    uint32_t living = engine->tree.n_rows - engine->tree.n_removed;
    return MIN(engine->settings->max_removed, room - MIN(living, room));
}

uint64_t upkeep_untracked(const struct engine *engine)
{
    return engine->walk.untracked + KERNEL_READ(engine->kernel.control->refused) - engine->walk.refused;
}

static void warn_observers(struct engine *engine)
{
    struct engine_observer *observer;
    LIST_FOREACH (observer, &engine->observers, link)
        if (observer->crowded)
            observer->crowded(observer->context);
}

static void forget(struct engine *engine, uint32_t slot)
{
    const struct node *node = &engine->tree.nodes[slot];
    uint64_t self[COUNTERS_MAX * PARTS] = {0}, departed[COUNTERS_MAX * PARTS] = {0};
    reading_of_slot(engine, slot, self, departed);
    struct engine_observer *observer;
    LIST_FOREACH (observer, &engine->observers, link)
        if (observer->forgotten)
            observer->forgotten(observer->context, node->cgroup, engine->tree.nodes[node->parent].cgroup,
                                self, departed, engine->plan->n_events, node_is_hidden(node));
    ledger_forget(engine->ledger, &engine->kernel, slot, node->parent);
}

static void forget_removed(struct engine *engine, uint64_t now)
{
    AUTO(freep) uint32_t *slots = NULL;
    size_t n_slots;
    uint64_t before_ns = now - MIN(now, engine->settings->keep_removed_ns), stale_ns;
    if (tree_close_removed(&engine->tree, upkeep_removed_limit(engine), before_ns, &slots, &n_slots) < 0 ||
        n_slots == 0)
        return;
    for (size_t i = 0; i < n_slots; i++)
        slots_close(&engine->kernel, slots[i]);
    /* Shares name their slots, which are about to be used again. */
    if (engine->settings->by_cpu)
        warn_observers(engine);
    reading_flush(engine, &stale_ns);
    for (size_t i = 0; i < n_slots; i++)
        forget(engine, slots[i]);
    tree_drop_closed(&engine->tree);
    engine->snapshot_is_outdated = true;
}

static void warn_if_crowded(struct engine *engine)
{
    uint64_t removed = KERNEL_READ(engine->kernel.control->removed);
    if (removed - engine->removed_when_crowded <= engine->settings->max_removed / 2)
        return;
    engine->removed_when_crowded = removed;
    warn_observers(engine);
}

/* Keeps the intervals of scaling short when nobody reads. */
static void watch_pmu(struct engine *engine)
{
    bool any = false;
    for (size_t i = 0; i < engine->plan->n_events; i++)
        any = any ||
              (engine->plan->events[i].seat.source >= SOURCE_PMU && engine->plan->events[i].seat_index >= 0);
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    if (!any || engine_snapshot(engine, UPKEEP_NS / 2, &snapshot) < 0)
        return;
    for (size_t i = 0; i < snapshot->n_events; i++) {
        enum event_status status = snapshot->events[i].status;
        if ((status == EVENT_STARVED || status == EVENT_MULTIPLEXED) &&
            engine->plan->events[i].spec->pmus[0].attr.pinned)
            perf_set_revive(engine->perf, engine->plan, i);
    }
}

static void on_upkeep(int fd, short what, void *context)
{
    struct engine *engine = context;
    uint64_t now = clock_ns(CLOCK_MONOTONIC), again_ns = UPKEEP_NS;
    warn_if_crowded(engine);
    bool walking = engine->change.running && engine->change.walks;
    engine->upkeep_missed = engine->holds_removed;
    if (tree_update(&engine->tree, &engine->kernel) == 0 && !walking && !engine->holds_removed)
        forget_removed(engine, now);
    watch_pmu(engine);

    if (!walking && upkeep_untracked(engine) > 0) {
        bool full = engine->tree.n_rows >= engine->settings->max_cgroups;
        engine->walk_wanted = now - engine->walked_ns >= (full ? WALK_AGAIN_WHEN_FULL_NS : WALK_AGAIN_NS);
        again_ns = full ? UPKEEP_NS : WALK_AGAIN_NS;
    }
    change_begin(engine);
    struct timeval again = clock_timeval(MIN(again_ns, MAX(engine->settings->keep_removed_ns, NS_PER_S)));
    event_add(engine->upkeep, &again);
}

void engine_hold_removed(struct engine *engine)
{
    engine->holds_removed = true;
}

void engine_release_removed(struct engine *engine)
{
    engine->holds_removed = false;
    if (engine->upkeep_missed)
        on_upkeep(-1, 0, engine);
}

void upkeep_soon(struct engine *engine)
{
    event_active(engine->upkeep, EV_TIMEOUT, 0);
}

/* Moves are flushed at once: the sooner, the less of a PMU's count has to be split by time. */
static int on_notice(void *context, void *data, size_t size)
{
    struct engine *engine = context;
    const struct notice *notice = data;
    if (notice->kind == NOTICE_MOVED)
        kernel_request(&engine->kernel, (int)notice->cpu, REQUEST_FLUSH);
    else if (notice->kind == NOTICE_SHARES)
        warn_observers(engine);
    else
        upkeep_soon(engine);
    /* A stream of notices must not hold the loop. */
    return ++engine->n_notices % NOTICES_PER_TURN == 0 ? -EAGAIN : 0;
}

static void on_noticed(int fd, short what, void *context)
{
    struct engine *engine = context;
    ring_buffer__consume(engine->notices);
}

int upkeep_start(struct engine *engine)
{
    int fd = engine->kernel.fds[KERNEL_NOTICES];
    engine->notices = ring_buffer__new(fd, on_notice, engine, NULL);
    engine->noticed = event_new(engine->base, fd, EV_READ | EV_PERSIST, on_noticed, engine);
    engine->upkeep = evtimer_new(engine->base, on_upkeep, engine);
    return engine->notices && engine->noticed && engine->upkeep && event_add(engine->noticed, NULL) == 0
               ? 0
               : -ENOMEM;
}

void upkeep_stop(struct engine *engine)
{
    if (engine->upkeep)
        event_free(TAKE(engine->upkeep));
    if (engine->noticed)
        event_free(TAKE(engine->noticed));
    ring_buffer__free(TAKE(engine->notices));
}
