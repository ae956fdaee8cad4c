/*
 * Starting, reloading, pausing and CPU hotplug are one operation: a worker opens a new set of perf events,
 * and the loop then changes every CPU over to it.
 */

#include "daemon/engine/state.h"
#include "daemon/log.h"
#include "lib/base/clock.h"

static uint64_t count_hotplugs(const struct kernel *kernel)
{
    uint64_t sum = 0;
    for (uint32_t cpu = 0; cpu < kernel->shape.n_cpus; cpu++)
        sum += KERNEL_READ(kernel->cpus[cpu].hotplugs);
    return sum;
}

static int reopen(struct engine *engine, struct change *change)
{
    defaults_trim(&engine->defaults, change->plan);
    change->hotplugs = count_hotplugs(&engine->kernel);
    int r = perf_set_open(change->plan, &engine->kernel, change->paused, &change->perf, &change->reason);
    if (r < 0)
        return r;
    plan_find_seats(change->plan, change->seats);
    r = kernel_provide_blocks(&engine->kernel, change->plan->n_blocks);
    if (r == 0 && change->plan->count_wait && !engine->kernel.control->count_wait)
        r = kernel_provide_waiters(&engine->kernel);
    if (r < 0)
        return reason_set(&change->reason, r, "cannot make a BPF map: %m");
    if (engine->store.keep)
        packages_keep(perf_set_packages(change->perf), engine->ledger, &engine->store);
    return 0;
}

static void read_ledger(const struct engine *engine, struct change *change)
{
    memcpy(change->seats, engine->ledger->seats, sizeof change->seats);
    change->paused = change->request.pause == PAUSE_UNCHANGED ? engine->ledger->paused_since_ns != 0
                                                              : change->request.pause == PAUSE_ON;
}

static void run(void *context)
{
    struct engine *engine = context;
    struct change *change = &engine->change;
    const struct engine_settings *settings = change->request.settings ?: engine->settings;
    int r = change->reopens ? plan_new(settings->events, &change->plan, &change->reason) : 0;
    if (r == 0 && !engine->plan && (r = setup_run(engine, &change->reason)) == 0)
        read_ledger(engine, change);
    if (r == 0 && change->walks)
        r = slots_walk(&engine->kernel, &engine->hierarchy, &change->walk, &change->reason);
    change->result = r == 0 && change->reopens ? reopen(engine, change) : r;
}

static void set_paused(struct ledger *ledger, bool paused)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), since = ledger->paused_since_ns;
    ledger->paused_since_ns = paused ? now : 0;
    for (int i = 0; since && i < COUNTERS_MAX; i++)
        ledger->seats[i].paused_ns += now - since;
}

static int change_over(struct engine *engine, struct change *change)
{
    int r = perf_set_own(change->perf, engine->base, engine->workers);
    r = r ?: kernel_map_slots(&engine->kernel, 0, change->plan->n_blocks);
    r = r ?: tree_update(&engine->tree, &engine->kernel);
    r = r ?: engine->plan ? 0 : upkeep_start(engine);
    if (r < 0)
        return reason_set(&change->reason, r, "cannot begin to count: %m");

    struct engine_observer *observer;
    LIST_FOREACH (observer, &engine->observers, link)
        if (observer->changing && change->request.settings)
            observer->changing(observer->context);
    if (engine->perf)
        packages_read(perf_set_packages(engine->perf), engine->ledger);
    engine->n_online = perf_set_bind(change->perf, change->plan, &engine->kernel);
    set_paused(engine->ledger, change->paused);
    plan_take_seats(change->plan, engine->ledger, &engine->kernel, engine->tree.n_slots);
    packages_begin(perf_set_packages(change->perf), engine->ledger);
    if (engine->perf)
        perf_set_stop(engine->perf);

    perf_set_free(engine->perf);
    plan_free(engine->plan);
    engine->perf = TAKE(change->perf);
    engine->plan = TAKE(change->plan);
    engine->hotplugs = change->hotplugs;
    if (change->request.settings) {
        engine_settings_free(engine->settings);
        engine->settings = TAKE(change->request.settings);
    }
    tree_set_filter(&engine->tree, engine->settings->include, engine->settings->exclude);
    reading_drop_snapshot(engine);
    setup_keep(engine);
    return 0;
}

static void finish(void *context)
{
    struct engine *engine = context;
    struct change *change = &engine->change;
    int r = change->result;
    if (r == 0 && change->reopens && !engine->freed)
        r = change_over(engine, change);
    if (change->walks) {
        engine->walk = r == 0 ? change->walk : engine->walk;
        engine->walked_ns = clock_ns(CLOCK_MONOTONIC);
    }
    if (change->perf) /* the store may hold some of it */
        perf_set_stop(change->perf);
    perf_set_free(change->perf);
    plan_free(change->plan);
    engine_settings_free(change->request.settings);
    change->running = false;
    if (engine->freed) {
        engine_dispose(engine);
        return;
    }

    /* The callback may free the engine, so it comes last. After a failure, upkeep tries again in its own
     * time. */
    struct engine_request request = change->request;
    struct reason reason = change->reason;
    if (engine->plan && (r == 0 || engine->waiting.done))
        upkeep_soon(engine);
    if (request.done)
        request.done(request.context, r, &reason);
    else if (r < 0)
        log_warning("%s", reason.text);
}

void change_begin(struct engine *engine)
{
    struct change *change = &engine->change;
    if (change->running)
        return;
    bool reopens = engine->waiting.done || count_hotplugs(&engine->kernel) != engine->hotplugs;
    if (!reopens && !engine->walk_wanted)
        return;

    memset(change, 0, sizeof *change);
    change->running = true;
    change->reopens = reopens;
    change->walks = engine->walk_wanted;
    change->request = engine->waiting;
    engine->waiting = (struct engine_request){0};
    engine->walk_wanted = false;
    if (engine->plan)
        read_ledger(engine, change);
    engine->work = (struct work){.run = run, .done = finish, .context = engine};
    workers_submit(engine->workers, &engine->work);
}
