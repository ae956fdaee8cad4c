#include <linux/perf_event.h>

#include "daemon/stat/tally.h"
#include "lib/stat/format.h"
#include "lib/stat/pattern.h"
#include "lib/stat/repeat.h"
#include "lib/stat/wire.h"
#include "tests/unit/unit.h"

static void add_event(struct stat_table *table, const char *name, uint32_t type, uint64_t config)
{
    struct stat_event event = {(char *)name, (char *)"", 1, type, config, true};
    assert_int_equal(stat_table_add_event(table, &event), 0);
    assert_int_equal(stat_table_clear(table), 0);
}

static void assert_formats(const struct stat_table *table, struct stat_style style, const char *expected)
{
    AUTO(buffer_release) struct buffer out = {0};
    stat_format_table(&out, &style, table);
    assert_string_equal(buffer_string(&out), expected);
}

static const struct stat_style csv = {STAT_CSV, ","};

static void test_hardware_metrics_and_multiplexing(void **state)
{
    AUTO(stat_table_release) struct stat_table table = {.span_ns = 2000000};
    add_event(&table, "task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK);
    add_event(&table, "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    add_event(&table, "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
    add_event(&table, "instructions:u", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
    add_event(&table, "branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
    const struct stat_cell cells[] = {
        {1000000, 100, 100}, {3000000, 100, 100}, {4500000, 100, 25}, {7, 100, 100}, {0, 100, 0}};
    memcpy(table.cells, cells, sizeof cells);
    assert_formats(&table, csv,
                   "1.00,msec,task-clock,100,100.00,0.500,CPUs utilized\n"
                   "3000000,,cycles,100,100.00,3.000,GHz\n"
                   "4500000,,instructions,25,25.00,1.50,insn per cycle\n"
                   "7,,instructions:u,100,100.00,,\n"
                   "<not counted>,,branches,0,0.00,,\n");

    AUTO(buffer_release) struct buffer out = {0};
    stat_format_table(&out, &(struct stat_style){STAT_TEXT, .thousands = ".", .point = ","}, &table);
    assert_non_null(strstr(buffer_string(&out), "\n         4.500.000      instructions                     "
                                                "#    1,50  insn per cycle           (25.00%)\n"));
}

static void test_large_counts_are_exact(void **state)
{
    AUTO(stat_table_release) struct stat_table table = {0};
    add_event(&table, "e", PERF_TYPE_RAW, 0);
    table.cells[0] = (struct stat_cell){stat_scale((UINT64_C(1) << 53) + 1, 7, 7), 7, 7};
    assert_formats(&table, csv, "9007199254740993,,e,7,100.00,,\n");
    assert_int_equal(stat_scale(UINT64_C(1) << 60, UINT64_C(3) << 40, UINT64_C(1) << 40), UINT64_C(3) << 60);
    assert_int_equal(stat_scale(5, 1000000, 0), 0);
}

static void test_rounding_agrees_with_printf(void **state)
{
    AUTO(stat_table_release) struct stat_table table = {0};
    add_event(&table, "e", PERF_TYPE_RAW, 0);
    table.events[0].scale = 1.0 / 3001; /* never exactly half-way */
    for (uint64_t seed = 2, i = 0; i < 20000; i++) {
        table.cells[0] = (struct stat_cell){random_next(&seed) >> (24 + random_below(&seed, 40)), 1, 1};
        char expected[64];
        snprintf(expected, sizeof expected, "%.2f,,e,1,100.00,,\n",
                 (double)table.cells[0].count * table.events[0].scale);
        assert_formats(&table, csv, expected);
    }
}

static void fill_at_random(struct stat_table *table, uint64_t *seed)
{
    static const char *const names[] = {"", "a\"b", "\xff\\x2d", ",\"counts\":[1]}}", "\xef\xbf\xbd"};
    size_t n_cgroups = random_below(seed, 4);
    assert_int_equal(stat_table_reset_cgroups(table, n_cgroups), 0);
    while (table->n_cgroups < n_cgroups)
        assert_int_equal(stat_table_add_cgroup(table, names[random_below(seed, ARRAY_SIZE(names))]), 0);
    assert_int_equal(stat_table_clear(table), 0);
    table->time_ns = random_next(seed);
    uint64_t times = 1 + random_below(seed, 2);
    for (size_t i = 0; i < n_cgroups * table->n_events; i++) {
        bool absent = random_below(seed, 5) == 0;
        table->cells[i] =
            (struct stat_cell){absent ? 0 : random_next(seed) >> random_below(seed, 64),
                               random_below(seed, times) + i % 2, random_below(seed, times), 0, absent};
    }
}

static void test_tables_survive_the_wire(void **state)
{
    AUTO(stat_table_release) struct stat_table sent = {0}, received = {0};
    add_event(&sent, "cpu/a=1,b=2/", 4, UINT64_MAX);
    add_event(&sent, "cs", 1, 3);
    for (uint64_t seed = 3, round = 0; round < 500; round++) {
        fill_at_random(&sent, &seed);
        AUTO(buffer_release) struct buffer text = {0};
        stat_wire_write(&text, &sent, round == 0, true);
        assert_int_equal(stat_wire_read(&received, buffer_string(&text)), 1);
        assert_int_equal(received.events[0].config, UINT64_MAX);
        assert_int_equal(received.time_ns, sent.time_ns);
        assert_int_equal(received.n_cgroups, sent.n_cgroups);
        for (size_t i = 0; i < sent.n_cgroups; i++)
            assert_string_equal(received.cgroups[i], sent.cgroups[i]);
        for (size_t i = 0; i < sent.n_cgroups * sent.n_events; i++) {
            const struct stat_cell *a = &sent.cells[i], *b = &received.cells[i];
            assert_true(a->count == b->count && a->enabled_ns == b->enabled_ns &&
                        a->running_ns == b->running_ns && a->absent == b->absent);
        }
    }
    assert_int_equal(stat_wire_read(&received, "{\"ready\":1}"), 0);
}

static void test_means_leave_out_runs_that_were_not_counted(void **state)
{
    AUTO(stat_table_release) struct stat_table table = {0};
    AUTO(stat_repeat_release) struct stat_repeat repeat = {0};
    add_event(&table, "e", PERF_TYPE_RAW, 0);
    const struct stat_cell runs[] = {{90, 30, 30}, {0, 30, 0}, {110, 30, 30}};
    for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
        table.cells[0] = runs[i];
        assert_int_equal(stat_repeat_add(&repeat, &table), 0);
    }
    assert_int_equal(stat_repeat_average(&repeat, &table), 0);
    assert_formats(&table, (struct stat_style){STAT_CSV, ",", .runs = 3}, "100,,e,10.00%,20,66.67,,\n");
}

static void test_patterns(void **state)
{
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        {"^a/.*", "/a/b", true},
        {"^a/.*", "/x/a/b", false},
        {"a/.*", "/x/a/b", true},
        {"^/a/.*", "/a/b", true},
        {"^(a|b)$", "/b", true},
        {"^\\(a\\|b\\)$", "/b", true},
        {"^a\\+$", "/aa", true},
        {"a[1]", "/a[1]", true},
        {".*", "/", true},
        {"^a{2,3}$", "/a", false},
        {"^kubepods/(burstable|besteffort)?/pod[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/[0-9a-f]{64}$", "/a",
         false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct stat_pattern pattern;
        assert_true(stat_is_pattern(cases[i].pattern));
        assert_int_equal(stat_pattern_compile(&pattern, cases[i].pattern, NULL), 0);
        assert_int_equal(stat_pattern_matches(&pattern, cases[i].path), cases[i].matches);
        stat_pattern_release(&pattern);
    }
    assert_false(stat_is_pattern("system.slice/a\\x2db@1.service"));
}

static void test_cgroups_past_the_limit_are_counted_as_left_out(void **state)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = snapshot_new(1, 1, 200010);
    snapshot->events[0] = (struct snapshot_event){"cs", .measured = true};
    for (size_t i = 0; i < snapshot->n_rows; i++) {
        char name[DECIMAL_MAX + 1];
        *decimal_write(name, i) = '\0';
        snapshot->rows[i].cgroup = cgroup_identity_new(snapshot->rows[0].cgroup, i + 1, name);
    }
    AUTO(stat_table_release) struct stat_table table = {0};
    add_event(&table, "cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
    AUTO(stat_pattern_release) struct stat_pattern pattern = {0};
    assert_int_equal(stat_pattern_compile(&pattern, ".*", NULL), 0);
    struct selection selection = {.patterns = &pattern, .n_patterns = 1};
    struct tally *tally;
    assert_int_equal(tally_new(&selection, &table.events[0].name, &table, &tally), 0);
    assert_int_equal(tally_update(tally, snapshot), 0);
    assert_int_equal(tally_report(tally, &table), 1);
    assert_int_equal(table.n_cgroups, 200000);
    assert_int_equal(tally_dropped(tally), 10);
    tally_free(tally);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hardware_metrics_and_multiplexing),
        cmocka_unit_test(test_large_counts_are_exact),
        cmocka_unit_test(test_rounding_agrees_with_printf),
        cmocka_unit_test(test_tables_survive_the_wire),
        cmocka_unit_test(test_means_leave_out_runs_that_were_not_counted),
        cmocka_unit_test(test_patterns),
        cmocka_unit_test(test_cgroups_past_the_limit_are_counted_as_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
