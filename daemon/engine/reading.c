/* Makes snapshots: one flush per busy CPU, and then only mapped memory. */

#include "daemon/engine/state.h"
#include "lib/base/clock.h"

/* An idle CPU is left asleep this long; only its idle time lags. */
#define IDLE_FLUSH_NS NS_PER_S
#define ISOLATED_FLUSH_NS (30 * NS_PER_S)

static bool holds_closed_slot(const struct tree *tree, const struct cpu_state *state)
{
    for (int line = LINE_FIRST_CGROUP; line < LINES; line++) {
        uint32_t slot = KERNEL_READ(state->line_slots[line]);
        if (KERNEL_READ(state->line_ids[line]) && slot < tree->n_slots && tree->nodes[slot].closed)
            return true;
    }
    return false;
}

void reading_flush(struct engine *engine, uint64_t *stale_ns)
{
    const struct kernel *kernel = &engine->kernel;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    *stale_ns = 0;
    for (int cpu = 0; cpu < (int)kernel->shape.n_cpus; cpu++) {
        const struct cpu_state *state = &kernel->cpus[cpu];
        uint64_t flushed_ns = KERNEL_READ(state->flushed_ns), age_ns = now - MIN(flushed_ns, now);
        bool asleep = KERNEL_READ(state->id) == ID_IDLE &&
                      KERNEL_READ(state->slice) == KERNEL_READ(state->flushed_slice);
        bool spared = cpulist_has(&engine->isolated, cpu) && age_ns < ISOLATED_FLUSH_NS &&
                      !holds_closed_slot(&engine->tree, state);
        if (spared && !asleep)
            *stale_ns = MAX(*stale_ns, age_ns);
        if (!state->left_out && !spared && !(asleep && age_ns < IDLE_FLUSH_NS && !engine->idle_wanted))
            kernel_request(kernel, cpu, REQUEST_FLUSH);
    }
}

/* Where each event's values are, worked out once for all rows. */
struct reader {
    size_t n_plain, n_pmu, width;
    struct {
        const __u64 *column; /* of slot 0 */
        const struct cell *cells;
        size_t index;
    } plain[COUNTERS_MAX];
    struct {
        unsigned seat;
        size_t index;
    } pmu[COUNTERS_MAX];
};

static size_t coverage_index(const struct plan *plan, size_t nth_on_pmu)
{
    return plan->n_events + 2 * nth_on_pmu;
}

static void reader_init(struct reader *reader, const struct engine *engine)
{
    const struct plan *plan = engine->plan;
    reader->n_plain = reader->n_pmu = 0;
    for (size_t i = 0; i < plan->n_events; i++) {
        const struct planned *event = &plan->events[i];
        if (event->seat_index < 0 || event->seat.source == SOURCE_HOST)
            continue;
        unsigned seat = (unsigned)event->seat_index;
        if (event->seat.source == SOURCE_PMU) {
            reader->pmu[reader->n_pmu].seat = seat;
            reader->pmu[reader->n_pmu++].index = i;
        } else {
            reader->plain[reader->n_plain].column = kernel_column(&engine->kernel, 0, event->seat.columns[0]);
            reader->plain[reader->n_plain].cells = ledger_cells(engine->ledger, seat);
            reader->plain[reader->n_plain++].index = i;
        }
    }
    reader->width = coverage_index(plan, reader->n_pmu);
}

static void read_slot(const struct reader *reader, struct engine *engine, uint32_t slot, uint64_t *self,
                      uint64_t *departed)
{
    for (size_t i = 0; i < reader->n_plain; i++) {
        const struct cell *cell = &reader->plain[i].cells[slot];
        size_t index = reader->plain[i].index;
        self[index] = KERNEL_READ(reader->plain[i].column[(size_t)slot * BLOCK_COLUMNS]) + cell->offset;
        departed[index] = cell->departed;
    }
    for (size_t i = 0; i < reader->n_pmu; i++) {
        struct reading own = ledger_scale(engine->ledger, &engine->kernel, reader->pmu[i].seat, slot);
        const struct pmu_cells *cells = ledger_cells(engine->ledger, reader->pmu[i].seat);
        const uint64_t values[PARTS] = {own.count, own.covered_ns, own.missed_ns};
        size_t times = coverage_index(engine->plan, i),
               indexes[PARTS] = {reader->pmu[i].index, times, times + 1};
        for (int part = 0; part < PARTS; part++) {
            self[indexes[part]] = values[part];
            departed[indexes[part]] = cells[slot].parts[part].departed;
        }
    }
}

void reading_of_slot(struct engine *engine, uint32_t slot, uint64_t *self, uint64_t *departed)
{
    struct reader reader;
    reader_init(&reader, engine);
    read_slot(&reader, engine, slot, self, departed);
}

static void describe_coverage(struct engine *engine, const struct planned *planned, struct reading sum,
                              struct snapshot_event *event)
{
    static const char *const reasons[] = {
        [EVENT_COUNTING] = "",
        [EVENT_MULTIPLEXED] = "it shares a hardware counter, so its counts are estimates",
        [EVENT_STARVED] = "other programs hold the hardware counters",
        [EVENT_PAUSED] = "paused: run perfctl resume",
    };
    struct coverage *coverage = &engine->coverage[planned->seat_index];
    if (sum.covered_ns < coverage->since.covered_ns || sum.missed_ns < coverage->since.missed_ns)
        *coverage = (struct coverage){0};
    coverage_update(coverage, &sum);

    uint64_t since = engine->ledger->paused_since_ns,
             paused_ns = engine->ledger->seats[planned->seat_index].paused_ns;
    paused_ns += since ? clock_ns(CLOCK_MONOTONIC) - since : 0;
    event->running_ns = sum.covered_ns;
    event->enabled_ns = sum.covered_ns + sum.missed_ns + paused_ns * engine->n_online;
    event->measured = sum.covered_ns > 0;
    event->status = since                                   ? EVENT_PAUSED
                    : !event->measured && sum.missed_ns > 0 ? EVENT_STARVED
                                                            : coverage->status;
    snprintf(event->reason, sizeof event->reason, "%s", reasons[event->status]);
}

static void describe_events(struct engine *engine, const struct reader *reader, struct snapshot *snapshot)
{
    uint64_t idle[COUNTERS_MAX * PARTS] = {0}, unused[COUNTERS_MAX * PARTS];
    read_slot(reader, engine, SLOT_IDLE, idle, unused);
    const uint64_t *busy = snapshot->rows[0].total;

    for (size_t i = 0, n_pmu = 0; i < snapshot->n_events; i++) {
        const struct planned *planned = &engine->plan->events[i];
        struct snapshot_event *event = &snapshot->events[i];
        *event = (struct snapshot_event){
            .scale = planned->spec->scale,
            .measured = true,
            .host_wide = planned->spec->host_wide,
            .generation = planned->seat.generation,
            .idle = planned->spec->kind == EVSPEC_PERF ? idle[i] : 0,
        };
        memcpy(event->name, planned->seat.name, sizeof event->name);
        memcpy(event->unit, planned->spec->unit, sizeof event->unit);

        if (planned->seat_index >= 0 && planned->seat.source == SOURCE_PMU) {
            size_t at = coverage_index(engine->plan, n_pmu++);
            event->coverage_index = (unsigned)at;
            describe_coverage(engine, planned,
                              (struct reading){0, busy[at] + idle[at], busy[at + 1] + idle[at + 1]}, event);
        } else if (planned->seat_index >= 0 && planned->seat.source == SOURCE_HOST) {
            struct reading host = engine->ledger->seats[planned->seat_index].host;
            event->host = host.count;
            describe_coverage(engine, planned, host, event);
        }
        if (planned->absent.text[0]) {
            event->status = EVENT_UNSUPPORTED;
            event->measured = event->measured && planned->seat_index >= 0;
            snprintf(event->reason, sizeof event->reason, "%.255s", planned->absent.text);
        }
    }
}

void reading_drop_snapshot(struct engine *engine)
{
    snapshot_unref(TAKE(engine->snapshot));
}

/* The last one is written over if nobody else holds it and it has about the right size. */
static int prepare_snapshot(struct engine *engine, size_t width)
{
    const struct tree *tree = &engine->tree;
    struct snapshot *snapshot = engine->snapshot;
    size_t slack = tree->n_rows / 16;
    if (!snapshot || snapshot->references > 1 || snapshot->capacity < tree->n_rows ||
        snapshot->capacity > tree->n_rows + 4 * slack) {
        reading_drop_snapshot(engine);
        snapshot = engine->snapshot = snapshot_new(engine->plan->n_events, width, tree->n_rows + slack);
        if (!snapshot)
            return -ENOMEM;
    } else if (engine->snapshot_changes == tree->changes) {
        return 0;
    }
    engine->snapshot_changes = tree->changes;
    snapshot_set_rows(snapshot, tree->n_rows);
    for (uint32_t i = 0; i < tree->n_rows; i++) {
        const struct node *node = &tree->nodes[tree->order[i]];
        struct snapshot_row *row = &snapshot->rows[i];
        if (row->cgroup != node->cgroup) {
            cgroup_identity_unref(row->cgroup);
            row->cgroup = cgroup_identity_ref(node->cgroup);
        }
        row->parent = tree->nodes[node->parent].row;
        row->removed_ns = node->removed_ns;
        row->hidden = node_is_hidden(node);
    }
    return 0;
}

static int take_snapshot(struct engine *engine)
{
    uint64_t stale_ns, monotonic_ns = clock_ns(CLOCK_MONOTONIC), time_ns = clock_ns(CLOCK_REALTIME);
    reading_flush(engine, &stale_ns);
    engine->idle_wanted = false;
    packages_read(perf_set_packages(engine->perf), engine->ledger);
    int r = tree_update(&engine->tree, &engine->kernel);
    if (r < 0)
        return r;
    struct reader reader;
    reader_init(&reader, engine);
    if ((r = prepare_snapshot(engine, reader.width)) < 0)
        return r;

    struct snapshot *snapshot = engine->snapshot;
    engine->snapshot_is_outdated = false;
    snapshot->time_ns = time_ns;
    snapshot->monotonic_ns = monotonic_ns;
    snapshot->epoch = engine->ledger->epoch;
    snapshot->stale_ns = stale_ns;
    for (size_t i = 0; i < snapshot->n_rows; i++)
        read_slot(&reader, engine, engine->tree.order[i], snapshot->rows[i].self, snapshot->rows[i].departed);
    snapshot_add_up(snapshot);
    describe_events(engine, &reader, snapshot);
    if (engine->tree.n_removed > upkeep_removed_limit(engine))
        upkeep_soon(engine);
    return 0;
}

int engine_snapshot(struct engine *engine, uint64_t max_age_ns, struct snapshot **snapshot)
{
    if (!engine->plan)
        return -EAGAIN;
    if (!engine->snapshot || engine->snapshot_is_outdated ||
        clock_ns(CLOCK_MONOTONIC) - engine->snapshot->monotonic_ns >= max_age_ns) {
        int r = take_snapshot(engine);
        if (r < 0)
            return r;
    }
    *snapshot = snapshot_ref(engine->snapshot);
    return 0;
}
