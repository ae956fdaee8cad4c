/* The engine's life, and what callers ask of it. */

#include "daemon/engine/state.h"
#include "lib/base/clock.h"

static void free_list(char **list)
{
    for (char **item = list; item && *item; item++)
        free(*item);
    free(list);
}

void engine_settings_free(struct engine_settings *settings)
{
    if (!settings)
        return;
    free(settings->events);
    free(settings->hierarchy);
    free_list(settings->include);
    free_list(settings->exclude);
    free(settings);
}

DEFINE_CLEANUP(struct engine_settings *, engine_settings_free)

static bool copy_text(const char *text, char **copy)
{
    return !text || (*copy = strdup(text));
}

static bool copy_list(char *const *list, char ***copy)
{
    size_t size = 0;
    while (list && list[size])
        size++;
    bool copied = (*copy = calloc(size + 1, sizeof **copy));
    for (size_t i = 0; copied && i < size; i++)
        copied = copy_text(list[i], &(*copy)[i]);
    return copied;
}

static struct engine_settings *settings_new(const struct engine_options *options)
{
    AUTO(engine_settings_freep) struct engine_settings *settings = calloc(1, sizeof *settings);
    if (!settings || !copy_text(options->events, &settings->events) ||
        !copy_text(options->hierarchy, &settings->hierarchy) ||
        !copy_list(options->include, &settings->include) || !copy_list(options->exclude, &settings->exclude))
        return NULL;
    settings->all_cpus = !options->cpus;
    settings->by_cpu = options->by_cpu;
    if (options->cpus)
        settings->cpus = *options->cpus;
    settings->max_cgroups = options->max_cgroups ?: ENGINE_MAX_CGROUPS;
    settings->max_removed = options->max_removed ?: ENGINE_MAX_REMOVED;
    settings->keep_removed_ns = options->keep_removed_ns ?: ENGINE_KEEP_REMOVED_S * NS_PER_S;
    return TAKE(settings);
}

int engine_new(struct event_base *base, struct workers *workers, const struct engine_options *options,
               const struct engine_store *store, engine_done_fn *done, void *context, struct engine **engine)
{
    AUTO(freep) struct engine *made = calloc(1, sizeof *made);
    if (!made || !(made->settings = settings_new(options)))
        return -ENOMEM;
    made->base = base;
    made->workers = workers;
    made->store = store ? *store : made->store;
    made->ledger_fd = -1;
    kernel_init(&made->kernel, &(struct kernel_shape){0}, NULL);
    made->waiting = (struct engine_request){.done = done, .context = context};
    made->walk_wanted = true;
    change_begin(made);
    *engine = TAKE(made);
    return 0;
}

static void close_kernel(void *context)
{
    struct engine *engine = context;
    kernel_release(&engine->kernel);
    ledger_close(engine->ledger);
    closep(&engine->ledger_fd);
}

void engine_dispose(struct engine *engine)
{
    reading_drop_snapshot(engine);
    tree_release(&engine->tree);
    perf_set_free(engine->perf);
    plan_free(engine->plan);
    hierarchy_release(&engine->hierarchy);
    engine_settings_free(engine->waiting.settings);
    engine_settings_free(engine->settings);
    engine->work = (struct work){.run = close_kernel, .done = free, .context = engine};
    workers_submit(engine->workers, &engine->work);
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    engine->freed = true;
    upkeep_stop(engine);
    if (!engine->change.running)
        engine_dispose(engine);
}

static int submit(struct engine *engine, struct engine_request request)
{
    if (!engine->plan || engine->waiting.done) {
        engine_settings_free(request.settings);
        return -EBUSY;
    }
    engine->waiting = request;
    change_begin(engine);
    return 0;
}

int engine_configure(struct engine *engine, const struct engine_options *options, engine_done_fn *done,
                     void *context)
{
    AUTO(engine_settings_freep) struct engine_settings *settings = settings_new(options);
    if (!settings)
        return -ENOMEM;
    if (settings->max_cgroups != engine->settings->max_cgroups ||
        strcmp(settings->hierarchy ?: "", engine->settings->hierarchy ?: "") != 0)
        return -EXDEV;
    return submit(engine,
                  (struct engine_request){.settings = TAKE(settings), .done = done, .context = context});
}

int engine_check(const struct engine_options *options, struct reason *reason)
{
    AUTO(plan_freep) struct plan *plan = NULL;
    AUTO(hierarchy_release) struct hierarchy hierarchy = {0};
    int r = options->events ? plan_new(options->events, &plan, reason) : 0;
    return r == 0 && options->hierarchy ? hierarchy_find(options->hierarchy, &hierarchy, reason) : r;
}

int engine_set_paused(struct engine *engine, bool paused, engine_done_fn *done, void *context)
{
    return submit(engine, (struct engine_request){
                              .pause = paused ? PAUSE_ON : PAUSE_OFF, .done = done, .context = context});
}

void engine_want_idle(struct engine *engine)
{
    engine->idle_wanted = true;
}

const char *engine_hierarchy_option(const struct engine *engine)
{
    return engine->settings->hierarchy;
}

const char *engine_mount(const struct engine *engine)
{
    return engine->hierarchy.mount;
}

int engine_hierarchy_id(const struct engine *engine)
{
    return engine->hierarchy.id;
}

void engine_health(const struct engine *engine, struct engine_health *health)
{
    *health = (struct engine_health){
        .live_cgroups = engine->tree.n_rows - engine->tree.n_removed,
        .removed_cgroups = engine->tree.n_removed,
        .max_cgroups = engine->settings->max_cgroups,
        .cpus = engine->n_online,
        .untracked_cgroups = upkeep_untracked(engine),
        .lost_notices = KERNEL_READ(engine->kernel.control->lost_notices),
        .missed_switches = KERNEL_READ(engine->kernel.control->missed_switches),
        .lost_shares = KERNEL_READ(engine->kernel.control->lost_shares),
        .map_bytes = kernel_map_bytes(&engine->kernel),
        .adopted = engine->adopted,
        .paused = engine->ledger->paused_since_ns != 0,
    };
}

void engine_observe(struct engine *engine, struct engine_observer *observer)
{
    LIST_INSERT_HEAD(&engine->observers, observer, link);
}

void engine_unobserve(struct engine_observer *observer)
{
    if (observer->link.le_prev)
        LIST_REMOVE(observer, link);
    observer->link.le_prev = NULL;
}
