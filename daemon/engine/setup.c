/* Gets the kernel side going: adopts what an earlier process left, or else loads it anew. */

#include <bpf/libbpf.h>

#include "daemon/engine/state.h"
#include "daemon/log.h"

#define LEDGER_NAME "counters-ledger"

static void find_isolated(struct cpulist *isolated)
{
    static const char *const lists[] = {"/sys/devices/system/cpu/isolated",
                                        "/sys/devices/system/cpu/nohz_full"};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        struct cpulist cpus;
        if (cpulist_read(lists[i], &cpus) == 0)
            CPULIST_FOREACH (cpu, &cpus)
                cpulist_add(isolated, cpu);
    }
}

static int adopt(struct engine *engine)
{
    struct kernel *kernel = &engine->kernel;
    uint32_t n_slots = 0;
    int r = ledger_open(engine->ledger_fd, &kernel->shape, engine->hierarchy.root_id, &engine->ledger);
    r = r ?: kernel_adopt(kernel);
    r = r ?: slots_count(kernel, 0, &n_slots);
    if (r < 0)
        return r;
    ledger_recover(engine->ledger, kernel);
    slots_repair(kernel, n_slots);
    r = perf_set_adopt(engine->ledger, &engine->store, &engine->perf);
    engine->adopted = engine->kept = r == 0;
    return r;
}

/* Fails only for a passing cause, so that the counts are not given up for it. */
static int try_to_adopt(struct engine *engine, struct reason *reason)
{
    engine->ledger_fd = engine->store.take(engine->store.context, LEDGER_NAME);
    int r = engine->ledger_fd < 0 ? 0 : adopt(engine);
    if (r == 0)
        return 0;
    const char *cause = r == -EPROTO   ? "are in another version's layout"
                        : r == -EXDEV  ? "were made for another hierarchy or limit on cgroups"
                        : r == -ENOENT ? "are incomplete"
                                       : NULL;
    if (!cause)
        return reason_set(reason, r, "cannot adopt the stored counts: %m");
    log_warning("the stored counts %s: beginning a new epoch", cause);
    engine->store.keep(engine->store.context, LEDGER_NAME, -1);
    ledger_close(TAKE(engine->ledger));
    closep(&engine->ledger_fd);
    kernel_release(&engine->kernel);
    return 0;
}

int setup_run(struct engine *engine, struct reason *reason)
{
    const struct engine_settings *settings = engine->settings;
    int r = hierarchy_find(settings->hierarchy, &engine->hierarchy, reason);
    if (r < 0)
        return r;
    int n_cpus = libbpf_num_possible_cpus();
    if (n_cpus < 0)
        return reason_set(reason, n_cpus, "cannot count the possible CPUs: %m");
    if (!settings->by_cpu)
        find_isolated(&engine->isolated);

    struct kernel_shape shape = {(uint32_t)n_cpus, SLOT_ROOT + settings->max_cgroups, engine->hierarchy.id,
                                 settings->by_cpu};
    kernel_init(&engine->kernel, &shape, engine->store.take ? &engine->store : NULL);
    if (engine->store.take && (r = try_to_adopt(engine, reason)) < 0)
        return r;
    if (engine->adopted)
        return 0;

    r = ledger_create(&shape, engine->hierarchy.root_id, &engine->ledger_fd, &engine->ledger);
    if (r < 0)
        return reason_set(reason, r, "cannot make the ledger: %m");
    return kernel_load(&engine->kernel, settings->all_cpus ? NULL : &settings->cpus, reason);
}

/* The ledger goes last: without it, the rest is not adopted. */
void setup_keep(struct engine *engine)
{
    if (engine->kept || !engine->store.keep)
        return;
    kernel_keep(&engine->kernel);
    engine->store.keep(engine->store.context, LEDGER_NAME, engine->ledger_fd);
    engine->kept = true;
}
