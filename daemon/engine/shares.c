/* Reads what each CPU counted for each cgroup, from an engine that keeps its CPUs apart. */

#include <bpf/bpf.h>

#include "daemon/engine/state.h"

#define BATCH_SIZE 1024

struct batch {
    struct share_key keys[BATCH_SIZE];
    struct block blocks[BATCH_SIZE];
};

static void add_share(const struct engine *engine, const struct snapshot *snapshot, struct share_key key,
                      const struct block *block, const struct engine_share_reader *reader)
{
    uint64_t values[COUNTERS_MAX * PARTS];
    memset(values, 0, snapshot->width * sizeof *values);
    for (size_t i = 0; i < snapshot->n_events; i++) {
        const struct seat *seat = &engine->plan->events[i].seat;
        unsigned times = snapshot->events[i].coverage_index;
        const size_t indexes[PARTS] = {i, times, times + 1};
        for (unsigned part = 0; seat->generation && part < seat_parts(seat); part++)
            if (seat->columns[part] / BLOCK_COLUMNS == key.block)
                values[indexes[part]] = block->columns[seat->columns[part] % BLOCK_COLUMNS];
    }
    const struct node *node = key.slot < engine->tree.n_slots ? &engine->tree.nodes[key.slot] : NULL;
    uint32_t row = key.slot == SLOT_IDLE ? ENGINE_IDLE_ROW : node && node->cgroup ? node->row : 0;
    reader->add(reader->context, snapshot, &(struct engine_share){row, key.cpu, values});
}

static int empty_map(const struct engine *engine, int map, const struct snapshot *snapshot,
                     const struct engine_share_reader *reader)
{
    AUTO(freep) struct batch *batch = malloc(sizeof *batch);
    int r = batch ? 0 : -ENOMEM;
    for (uint32_t cursor = 0; r == 0;) {
        uint32_t count = BATCH_SIZE;
        r = bpf_map_lookup_and_delete_batch(map, &cursor, &cursor, batch->keys, batch->blocks, &count, NULL);
        for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++)
            add_share(engine, snapshot, batch->keys[i], &batch->blocks[i], reader);
    }
    return r == -ENOENT ? 0 : r;
}

int engine_read_shares(struct engine *engine, const struct engine_share_reader *reader)
{
    if (!engine->plan)
        return -EAGAIN;
    /* Once the snapshot has flushed every CPU, none writes to this map any more. */
    struct control *control = engine->kernel.control;
    int map = engine->kernel.fds[control->share_bank ? KERNEL_ODD_SHARES : KERNEL_EVEN_SHARES];
    control->share_bank = !control->share_bank;
    control->n_shares = control->shares_noticed = 0;
    engine_want_idle(engine);
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    return engine_snapshot(engine, 0, &snapshot) ?: reader->begin(reader->context, snapshot)
                                                 ?: empty_map(engine, map, snapshot, reader);
}
