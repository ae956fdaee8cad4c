/* The history store under a simulated engine and clock. */

#include <ftw.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/history/report_json.h"
#include "lib/history/store.h"
#include "lib/history/tally.h"
#include "tests/unit/unit.h"

#define EVENTS 3
#define CGROUPS_MAX 20000
#define MINUTE (60 * NS_PER_S)
#define DAY (1440 * MINUTE)
#define BEGINNING (20000 * DAY)

struct cgroup {
    size_t parent;
    unsigned name;
    uint64_t self[EVENTS], departed[EVENTS];
    unsigned children;
    bool listed;
};

struct world {
    char folder[64];
    struct store *store;
    struct rollup_limits limits;
    uint64_t seed;
    struct snapshot now;
    struct snapshot_event events[EVENTS];
    struct cgroup cgroups[CGROUPS_MAX];
    size_t n_cgroups;
    struct census forgotten;
    uint64_t truth[CGROUPS_MAX][EVENTS]; /* by name */
};

static void boot(struct world *world)
{
    world->cgroups[0] = (struct cgroup){.listed = true};
    world->n_cgroups = 1;
    world->now.epoch = world->now.time_ns;
    world->now.monotonic_ns = 0;
}

/* What a daemon holds in memory goes. */
static void restart(struct world *world)
{
    store_free(world->store);
    world->store = store_new(world->folder);
    census_release(&world->forgotten);
    census_start(&world->forgotten, &world->now);
}

static int set_up(void **state)
{
    struct world *world = *state = calloc(1, sizeof *world);
    snprintf(world->folder, sizeof world->folder, "/dev/shm/perfd-XXXXXX"); /* where syncing is free */
    world->limits = (struct rollup_limits){4000 * DAY, 256 << 20};
    world->now = (struct snapshot){.time_ns = BEGINNING, .events = world->events, .n_events = EVENTS};
    for (size_t e = 0; e < EVENTS; e++)
        world->events[e] = (struct snapshot_event){.name = {(char)('a' + e)}, .scale = 1, .measured = true};
    if (!mkdtemp(world->folder))
        return -1;
    boot(world);
    restart(world);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

static int tear_down(void **state)
{
    AUTO(freep) struct world *world = *state;
    store_free(world->store);
    census_release(&world->forgotten);
    return nftw(world->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void pass(struct world *world, uint64_t ns)
{
    world->now.time_ns += ns;
    world->now.monotonic_ns += ns;
}

static size_t make(struct world *world, size_t parent, unsigned name)
{
    assert_true(world->n_cgroups < CGROUPS_MAX);
    world->cgroups[world->n_cgroups] = (struct cgroup){parent, name, .listed = true};
    world->cgroups[parent].children++;
    return world->n_cgroups++;
}

static void work(struct world *world, size_t i)
{
    for (size_t e = 0; e < EVENTS; e++) {
        uint64_t count = random_next(&world->seed) >> (20 + random_below(&world->seed, 44));
        world->cgroups[i].self[e] += count;
        world->truth[world->cgroups[i].name][e] += count;
    }
}

static void enter(const struct world *world, size_t i, struct census *census)
{
    const struct cgroup *cgroup = &world->cgroups[i];
    char path[128], namespace[8];
    snprintf(path, sizeof path, "/%0100u", cgroup->name);
    snprintf(namespace, sizeof namespace, "%u", cgroup->name % 5);
    census_add(census, (struct census_cgroup){i + 1, cgroup->parent + 1, .forgotten = !cgroup->listed},
               &(struct labels){{path, [LABEL_NAMESPACE] = namespace}}, cgroup->self, cgroup->departed);
}

static void forget(struct world *world, size_t i)
{
    struct cgroup *cgroup = &world->cgroups[i], *parent = &world->cgroups[cgroup->parent];
    cgroup->listed = false;
    parent->children--;
    for (size_t e = 0; e < EVENTS; e++)
        parent->departed[e] += cgroup->self[e] + cgroup->departed[e];
    enter(world, i, &world->forgotten);
}

static struct census count(const struct world *world)
{
    struct census census = {0};
    census_start(&census, &world->now);
    for (size_t i = 0; i < world->n_cgroups; i++)
        if (world->cgroups[i].listed)
            enter(world, i, &census);
    census_append(&census, &world->forgotten, 0);
    return census;
}

static void store(struct world *world)
{
    AUTO(census_release) struct census census = count(world);
    struct reason reason;
    if (store_write(world->store, &census, &world->limits, &reason) < 0)
        fail_msg("%s", reason.text);
    assert_int_equal(store_health(world->store)->damaged_files, 0);
    world->forgotten.n_cgroups = 0;
}

static struct report ask(struct world *world, uint64_t since_ns, uint64_t until_ns, enum report_by by)
{
    AUTO(census_release) struct census census = count(world);
    struct report report = {0};
    assert_int_equal(store_report(world->store, &census, &(struct report_query){since_ns, until_ns, by}, NULL,
                                  &report, NULL),
                     0);
    return report;
}

static uint64_t total(struct world *world, uint64_t since_ns, uint64_t until_ns)
{
    AUTO(report_release) struct report report = ask(world, since_ns, until_ns, REPORT_BY_UNIT);
    return report.n_events ? report.events[0].total : 0;
}

static void assert_sums(struct world *world, enum report_by by, bool by_row)
{
    AUTO(report_release) struct report report = ask(world, 0, UINT64_MAX, by);
    for (size_t e = 0; e < EVENTS; e++) {
        uint64_t sum = 0, namespaces[5] = {0};
        for (size_t name = 0; name < CGROUPS_MAX; name++) {
            sum += world->truth[name][e];
            namespaces[name % 5] += world->truth[name][e];
        }
        assert_int_equal(report.events[e].total, sum);
        for (size_t i = 0; by_row && i < report.n_rows; i++) {
            size_t name = strtoul(report.rows[i]->key + (by == REPORT_BY_CGROUP), NULL, 10);
            assert_int_equal(report_count(report.rows[i], e),
                             by == REPORT_BY_CGROUP ? world->truth[name][e] : namespaces[name]);
        }
    }
}

static void live(struct world *world, unsigned steps)
{
    while (steps-- > 0) {
        size_t i = random_below(&world->seed, world->n_cgroups);
        while (!world->cgroups[i].listed)
            i = (i + 1) % world->n_cgroups;
        uint64_t choice = random_below(&world->seed, 4);
        work(world, choice == 0 ? make(world, i, (unsigned)random_below(&world->seed, 50)) : i);
        if (choice > 1 && i > 0 && world->cgroups[i].children == 0)
            forget(world, i);
    }
}

static void change_an_event(struct world *world)
{
    size_t e = random_below(&world->seed, EVENTS);
    world->events[e].generation++;
    for (size_t i = 0; i < world->n_cgroups; i++)
        world->cgroups[i].self[e] = world->cgroups[i].departed[e] = 0;
}

/* A crash can move a forgotten cgroup's last counts to an ancestor, but changes no sum. */
static void run_through_mishaps(struct world *world, bool crashes)
{
    for (unsigned round = 0; round < 400; round++) {
        live(world, 20);
        pass(world, MINUTE + random_below(&world->seed, round % 10 ? 10 * MINUTE : 4 * DAY));
        uint64_t mishap = random_below(&world->seed, 25);
        if (mishap == 0)
            world->now.time_ns += random_below(&world->seed, 2 * DAY) - DAY;
        if (mishap < 5 && crashes)
            restart(world);
        if (round % 7 == 0)
            assert_sums(world, REPORT_BY_CGROUP, !crashes);
        if (mishap >= 18) /* the write fails */
            continue;
        store(world);
        if (mishap == 5)
            boot(world);
        if (mishap == 6)
            change_an_event(world);
    }
    assert_sums(world, REPORT_BY_CGROUP, !crashes);

    uint64_t parts = 0, from_ns = 0;
    for (uint64_t to_ns = BEGINNING; to_ns < world->now.time_ns;
         to_ns += random_below(&world->seed, 9 * DAY)) {
        parts += total(world, from_ns, to_ns);
        from_ns = to_ns;
    }
    assert_int_equal(parts + total(world, from_ns, UINT64_MAX), total(world, 0, UINT64_MAX));
}

static void each_cgroup_is_exact(void **state)
{
    run_through_mishaps(*state, false);
}

static void sums_are_exact_through_crashes(void **state)
{
    run_through_mishaps(*state, true);
}

static uint64_t resolution_at(struct world *world, uint64_t age_ns)
{
    for (uint64_t width_ns = 5 * MINUTE;; width_ns += 5 * MINUTE) {
        uint64_t since_ns = world->now.time_ns - age_ns;
        AUTO(report_release) struct report report = ask(world, since_ns, since_ns + width_ns, REPORT_BY_UNIT);
        if (report.n_rows > 0)
            return report.span.until_ns - report.span.since_ns;
    }
}

static void run_for(struct world *world, uint64_t ns, uint64_t interval_ns)
{
    for (; ns > 0; ns -= interval_ns) {
        work(world, 0);
        pass(world, interval_ns);
        store(world);
    }
}

static void old_periods_are_rolled_up_and_at_last_dropped(void **state)
{
    struct world *world = *state;
    world->limits.max_age_ns = 40 * DAY;
    run_for(world, DAY, 5 * MINUTE);
    uint64_t first_day = total(world, 0, UINT64_MAX);
    assert_int_equal(resolution_at(world, 300 * MINUTE), 5 * MINUTE);
    assert_int_equal(resolution_at(world, DAY / 2), 15 * MINUTE);
    run_for(world, 4 * DAY, DAY);
    assert_int_equal(resolution_at(world, 5 * DAY), 60 * MINUTE);
    run_for(world, 35 * DAY, DAY);
    assert_int_equal(resolution_at(world, 40 * DAY), DAY);
    assert_int_equal(total(world, 0, BEGINNING + DAY), first_day);
    run_for(world, DAY, DAY);
    assert_int_equal(total(world, 0, BEGINNING + DAY), 0);
}

static void a_wild_clock_drops_nothing(void **state)
{
    struct world *world = *state;
    world->limits.max_age_ns = 40 * DAY;
    run_for(world, 10 * MINUTE, MINUTE);
    world->now.time_ns += 3000 * DAY;
    run_for(world, 10 * MINUTE, MINUTE);
    world->now.time_ns -= 3000 * DAY;
    run_for(world, 2 * DAY, DAY);
    assert_sums(world, REPORT_BY_CGROUP, true);
}

static void gaps_outlast_roll_ups(void **state)
{
    struct world *world = *state;
    run_for(world, 10 * MINUTE, MINUTE);
    pass(world, 2 * MINUTE);
    boot(world);
    run_for(world, 50 * DAY, DAY);
    AUTO(report_release) struct report report = ask(world, BEGINNING - DAY, UINT64_MAX, REPORT_BY_UNIT);
    const struct report_span gaps[] = {{BEGINNING - DAY, BEGINNING},
                                       {BEGINNING + 10 * MINUTE, BEGINNING + 12 * MINUTE}};
    assert_int_equal(report.n_gaps, 2);
    assert_memory_equal(report.gaps, gaps, sizeof gaps);
}

static void fill(struct world *world, unsigned rounds, unsigned jobs, unsigned services)
{
    char path[96];
    snprintf(path, sizeof path, "%s/" STORE_FILE, world->folder);
    world->limits.max_bytes = 512 << 10;
    for (unsigned i = 1; i <= services; i++)
        make(world, 0, i);
    while (rounds-- > 0) {
        for (unsigned i = 1; i <= services; i++)
            work(world, i);
        for (unsigned i = 0; i < jobs; i++) {
            size_t job = make(world, 0, (unsigned)world->n_cgroups);
            work(world, job);
            forget(world, job);
        }
        pass(world, jobs ? MINUTE : DAY);
        store(world);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_in_range(status.st_size, 1, world->limits.max_bytes);
    }
}

static void the_size_cap_keeps_sums_by_namespace(void **state)
{
    struct world *world = *state;
    fill(world, 200, 40, 200);
    assert_int_equal(store_health(world->store)->dropped_periods, 0);
    assert_sums(world, REPORT_BY_NAMESPACE, true);
}

static void the_size_cap_drops_the_oldest_last(void **state)
{
    struct world *world = *state;
    fill(world, 200, 0, 200);
    assert_in_range(store_health(world->store)->dropped_periods, 1, 150);
    assert_int_equal(total(world, 0, BEGINNING + DAY), 0);
    assert_int_not_equal(total(world, BEGINNING + 150 * DAY, BEGINNING + 151 * DAY), 0);
}

static void host_wide_and_unmeasured_events_stay_apart(void **state)
{
    struct world *world = *state;
    world->events[1].measured = false;
    world->events[2].host_wide = true;
    for (unsigned i = 0; i < 4; i++) {
        world->events[0].enabled_ns += 100;
        world->events[0].running_ns += 25;
        world->events[2].host += (UINT64_C(1) << 53) + 1;
        world->cgroups[0].self[0] += 7;
        pass(world, MINUTE);
        if (i < 3)
            store(world);
    }
    AUTO(report_release) struct report report = ask(world, 0, UINT64_MAX, REPORT_BY_NAMESPACE);
    AUTO(report_release) struct report copy = {0};
    AUTO(buffer_release) struct buffer json = {0};
    report_json_add_head(&report, &json);
    report_json_add_row(&report, 0, &json);
    buffer_add_text(&json, "]}");
    assert_non_null(strstr(
        buffer_string(&json),
        "\"total\":{\"a\":28,\"c\":36028797018963972},\"rows\":[{\"key\":\"0\",\"counts\":{\"a\":28}}]"));
    assert_int_equal(report_json_read(json.data, &copy), 0);
    assert_int_equal(copy.events[0].measured_ns, MINUTE);
    assert_int_equal(copy.events[1].total, report.events[1].total);
}

static void assert_report_refused(struct world *world, const char *words)
{
    AUTO(census_release) struct census census = count(world);
    AUTO(report_release) struct report report = {0};
    struct reason reason;
    assert_true(store_report(world->store, &census, &(struct report_query){0, UINT64_MAX}, NULL, &report,
                             &reason) < 0);
    assert_non_null(strstr(reason.text, words));
}

static void a_sum_past_64_bits_is_refused(void **state)
{
    struct world *world = *state;
    for (unsigned i = 0; i < 2; i++) {
        boot(world);
        world->cgroups[0].self[0] = UINT64_C(1) << 63;
        pass(world, DAY);
        store(world);
    }
    assert_report_refused(world, "exceeds 64 bits");
    assert_int_equal(total(world, BEGINNING + DAY, UINT64_MAX), UINT64_C(1) << 63);
}

static void too_many_events_are_refused(void **state)
{
    struct world *world = *state;
    for (unsigned i = 0; i <= REPORT_EVENTS_MAX; i++) {
        snprintf(world->events[i % EVENTS].name, sizeof world->events->name, "event-%u", i);
        pass(world, MINUTE);
        if (i % EVENTS == EVENTS - 1)
            store(world);
    }
    assert_report_refused(world, "more than 256 events");

    char path[96];
    snprintf(path, sizeof path, "%s/" STORE_FILE, world->folder);
    AUTO(db_close) struct db db = {0};
    db_open(&db, path, SQLITE_OPEN_READWRITE);
    db_script(&db, "INSERT INTO events (id, name, unit, scale) VALUES (4095, 'last', '', 1)");
    AUTO(census_release) struct census census = count(world);
    assert_int_equal(store_write(world->store, &census, &world->limits, NULL), -E2BIG);
}

static void tallies_add_up(void **state)
{
    AUTO(tally_sum_release) struct tally_sum sum = {0};
    AUTO(tally_draft_release) struct tally_draft draft = {0};
    AUTO(buffer_release) struct buffer bytes = {0};
    uint64_t seed = 7, expected[300] = {0};
    for (unsigned round = 0; round < 77; round++) {
        for (uint64_t cells = random_below(&seed, 50); cells > 0; cells--) {
            uint64_t i = random_below(&seed, ARRAY_SIZE(expected)),
                     count = random_next(&seed) >> (8 + random_below(&seed, 56));
            tally_draft_add(&draft, (i << 50) + 1, count);
            expected[i] += count;
        }
        assert_int_equal(tally_draft_finish(&draft, &bytes), 0);
        assert_int_equal(tally_sum_add(&sum, bytes.data, bytes.size), 0);
    }
    assert_int_equal(tally_sum_finish(&sum, &bytes), 0);
    for (struct tally_reader reader = tally_read(bytes.data, bytes.size); tally_next(&reader);)
        expected[reader.cell.key >> 50] -= reader.cell.count;
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_int_equal(expected[i], 0);
    assert_int_equal(tally_sum_add(&sum, "\x01\x80", 2), -EUCLEAN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tallies_add_up),
        cmocka_unit_test_setup_teardown(each_cgroup_is_exact, set_up, tear_down),
        cmocka_unit_test_setup_teardown(sums_are_exact_through_crashes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(old_periods_are_rolled_up_and_at_last_dropped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_wild_clock_drops_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(gaps_outlast_roll_ups, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_size_cap_keeps_sums_by_namespace, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_size_cap_drops_the_oldest_last, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_sum_past_64_bits_is_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(too_many_events_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(host_wide_and_unmeasured_events_stay_apart, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
