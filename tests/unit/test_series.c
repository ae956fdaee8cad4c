/* The series of /metrics, on a simulated host whose cgroups come and go while the daemon restarts. */

#include "lib/metrics/exposition.h"
#include "lib/metrics/image.h"
#include "tests/unit/unit.h"

#define NODES_MAX 400
#define STEPS 1500

struct node {
    struct cgroup_identity *cgroup;
    size_t parent;
    uint64_t self, departed, removed_ns;
    bool forgotten;
};

struct world {
    uint64_t seed, now_ns, work, unit_work;
    struct node nodes[NODES_MAX];
    size_t n_nodes;
    struct series_table table;
    struct map served; /* by path, the last value */
    struct buffer image;
};

static bool in_unit(const struct cgroup_identity *cgroup)
{
    return strncmp(cgroup->text, "/0", 2) == 0;
}

static struct cgroup_identity *named(struct cgroup_identity *cgroup)
{
    struct cgroup_names *names = calloc(1, sizeof *names);
    cgroup->names = names;
    if (in_unit(cgroup))
        *names = (struct cgroup_names){"a.service", .json_size = 1};
    return cgroup;
}

static struct snapshot *take_snapshot(const struct world *world)
{
    uint32_t rows[NODES_MAX] = {0}, n_rows = 0;
    for (size_t i = 0; i < world->n_nodes; i++) {
        rows[i] = n_rows;
        n_rows += !world->nodes[i].forgotten;
    }
    struct snapshot *snapshot = snapshot_new(1, 1, n_rows);
    snapshot->epoch = 1;
    snapshot->monotonic_ns = world->now_ns;
    snapshot->events[0] = (struct snapshot_event){"cs", .measured = true};
    for (size_t i = 0; i < world->n_nodes; i++) {
        const struct node *node = &world->nodes[i];
        if (node->forgotten)
            continue;
        struct snapshot_row *row = &snapshot->rows[rows[i]];
        row->cgroup = cgroup_identity_ref(node->cgroup);
        row->parent = rows[node->parent];
        row->removed_ns = node->removed_ns;
        *row->self = node->self;
        *row->departed = node->departed;
    }
    snapshot_add_up(snapshot);
    return snapshot;
}

/* What a kill loses is all that happened since the last scrape. */
static void restart(struct world *world)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = take_snapshot(world);
    struct buffer image = world->image;
    assert_int_equal(image_read(&world->table, snapshot, image.data, image.size - 1), -EBADMSG);
    assert_int_equal(image_read(&world->table, snapshot, image.data, image.size), 0);
    assert_int_equal(series_update(&world->table, snapshot), 0);
}

/* Returns the sum of the series by cgroup. */
static uint64_t scrape(struct world *world)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = take_snapshot(world);
    assert_int_equal(series_update(&world->table, snapshot), 0);
    world->image.size = 0;
    image_write(&world->table, &world->image);

    uint64_t sum = 0;
    for (struct map_entry *entry = world->table.series[SERIES_CGROUP].head; entry; entry = map_next(entry)) {
        const struct series *series = map_value(entry);
        size_t size = strlen(series->key);
        uint64_t *last = map_get(&world->served, series->key, size) ?: calloc(2, sizeof *last);
        assert_true(series->values[0] >= last[0] && series->values[1] >= last[1]);
        map_put(&world->served, series->key, size, memcpy(last, series->values, 2 * sizeof *last));
        sum += series->values[0];
    }
    return sum;
}

static bool has_child(const struct world *world, size_t parent, bool living, const char *name)
{
    for (const struct node *node = world->nodes + 1; node < world->nodes + world->n_nodes; node++)
        if (node->parent == parent && !node->forgotten && !(living && node->removed_ns) &&
            (!name || strcmp(strrchr(node->cgroup->text, '/') + 1, name) == 0))
            return true;
    return false;
}

static void change(struct world *world)
{
    size_t index = random_below(&world->seed, world->n_nodes);
    struct node *node = &world->nodes[index], *parent = &world->nodes[node->parent];
    char name[] = {(char)('0' + random_below(&world->seed, 3)), '\0'};
    uint64_t choice = random_below(&world->seed, 4), work = random_below(&world->seed, 1000);
    if (node->removed_ns && !node->forgotten && !has_child(world, index, false, NULL)) {
        series_forget(&world->table, node->cgroup, parent->cgroup->id, &node->self, &node->departed, false,
                      world->now_ns);
        parent->departed += node->self + node->departed;
        node->forgotten = true;
    } else if (node->removed_ns)
        return;
    else if (choice == 0 && world->n_nodes < NODES_MAX && !has_child(world, index, true, name)) {
        size_t made = world->n_nodes++;
        world->nodes[made] = (struct node){named(cgroup_identity_new(node->cgroup, made + 1, name)), index};
    } else if (choice == 1 && node->cgroup->depth > 1 && !has_child(world, index, true, NULL))
        node->removed_ns = world->now_ns;
    else {
        node->self += work;
        world->work += work;
        world->unit_work += in_unit(node->cgroup) ? work : 0;
    }
}

static void series_never_fall_and_hold_all_work_once(void **state)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        AUTO(freep) struct world *world = calloc(1, sizeof *world);
        size_t max = seed % 2 ? 8 : NODES_MAX;
        world->seed = seed;
        world->table.options = (struct series_options){{max, max}};
        world->nodes[world->n_nodes++].cgroup = cgroup_identity_new(NULL, 1, "");
        for (world->now_ns = 1; world->now_ns < STEPS; world->now_ns++) {
            if (world->now_ns % 50 == 1)
                assert_int_equal(scrape(world), world->work);
            else if (random_below(&world->seed, 100) == 0)
                restart(world);
            change(world);
        }
        scrape(world);
        assert_true(map_size(&world->table.series[SERIES_CGROUP]) <= max);
        assert_int_equal(series_get(&world->table, SERIES_UNIT, "a.service")->values[0], world->unit_work);
        buffer_release(&world->image);
        series_clear(&world->table);
        map_clear(&world->served, free);
        for (size_t i = 0; i < world->n_nodes; i++)
            cgroup_identity_unref(world->nodes[i].cgroup);
    }
}

/* Event number N counts N + 1 in each round. */
static void events_that_stay_keep_their_values(void **state)
{
    enum {
        EVENTS = 6
    };
    uint64_t seed = 1, rounds[EVENTS] = {0}, generations[EVENTS] = {0};
    struct cgroup_identity *root = cgroup_identity_new(NULL, 1, "");
    AUTO(series_clear) struct series_table table = {{{1}}};
    for (int round = 0; round < 200; round++) {
        size_t chosen[EVENTS], n_events = 0, first = random_below(&seed, EVENTS);
        for (size_t i = 0; i < EVENTS; i++) {
            size_t event = (first + i) % EVENTS;
            rounds[event] = i == 0 || random_below(&seed, 4) ? rounds[event] + 1 : 0;
            generations[event] += rounds[event] == 1;
            chosen[n_events] = event;
            n_events += rounds[event] > 0;
        }
        AUTO(snapshot_unrefp) struct snapshot *snapshot = snapshot_new(n_events, n_events, 1);
        snapshot->rows[0].cgroup = cgroup_identity_ref(root);
        for (size_t i = 0; i < n_events; i++) {
            snapshot->events[i] =
                (struct snapshot_event){{(char)('a' + chosen[i])}, .generation = generations[chosen[i]]};
            snapshot->rows[0].self[i] = rounds[chosen[i]] * (chosen[i] + 1);
        }
        snapshot_add_up(snapshot);
        assert_int_equal(series_set_events(&table, snapshot), 0);
        const struct series *series = series_get(&table, SERIES_CGROUP, "/");
        for (size_t i = 0; i < 2 * n_events; i++)
            assert_int_equal(series->values[i],
                             snapshot->rows[0].self[i % n_events] - chosen[i % n_events] - 1);
        assert_int_equal(series_update(&table, snapshot), 0);
        assert_memory_equal(series->values, snapshot->rows[0].self, n_events * sizeof(uint64_t));
    }
    cgroup_identity_unref(root);
}

static void counts_are_exact_and_only_measured_ones_are_served(void **state)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = snapshot_new(3, 3, 1);
    snapshot->events[0] =
        (struct snapshot_event){"cycles", .measured = true, .enabled_ns = 4, .running_ns = 1};
    snapshot->events[1] = (struct snapshot_event){"starved", .status = EVENT_STARVED, .enabled_ns = 4};
    snapshot->events[2] =
        (struct snapshot_event){"imc/reads/", .measured = true, .host_wide = true, .host = 7};
    snapshot->rows[0].cgroup = cgroup_identity_new(NULL, 1, "");
    snapshot->rows[0].self[0] = (UINT64_C(1) << 53) + 1;
    snapshot_add_up(snapshot);
    AUTO(series_clear) struct series_table table = {{{1}}};
    assert_int_equal(series_update(&table, snapshot), 0);
    AUTO(buffer_release) struct buffer out = {0};
    exposition_write(&out, &table, snapshot, &(struct exposition_options){true, true});

    const char *text = buffer_string(&out);
    assert_non_null(
        strstr(text, "\nperfd_cgroup_events_total{cgroup=\"/\",event=\"cycles\"} 9007199254740993\n"));
    assert_non_null(strstr(text, "_scaling_ratio{id=\"/\",cpu=\"\",event=\"cycles\"} 0.250000\n"));
    assert_non_null(strstr(text, "\nperfd_uncore_events_total{event=\"imc/reads/\"} 7\n"));
    assert_non_null(
        strstr(text, "_uncore_events_total{id=\"/\",socket=\"\",pmu=\"imc\",event=\"imc/reads/\"} 7\n"));
    assert_null(strstr(text, "\",event=\"starved\""));
    assert_null(strstr(text, "cgroup=\"/\",event=\"imc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(series_never_fall_and_hold_all_work_once),
        cmocka_unit_test(events_that_stay_keep_their_values),
        cmocka_unit_test(counts_are_exact_and_only_measured_ones_are_served),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
