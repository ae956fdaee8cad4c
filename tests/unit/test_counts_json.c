#include "lib/counts/json.h"
#include "lib/varlink/message.h"
#include "tests/unit/unit.h"

#define EVENTS 3
#define TIMES EVENTS

static struct snapshot *make_snapshot(size_t n_rows, uint64_t *seed)
{
    static const char *const names[EVENTS] = {"cpu-time", "cpu/event=0xc0,name=\"a rather long \\ name\"/",
                                              "never"};
    struct snapshot *snapshot = snapshot_new(EVENTS, EVENTS + 2, n_rows);
    for (int e = 0; e < EVENTS; e++) {
        snapshot->events[e] =
            (struct snapshot_event){.scale = 1, .measured = e < 2, .coverage_index = e == 1 ? TIMES : 0};
        snprintf(snapshot->events[e].name, sizeof snapshot->events[e].name, "%s", names[e]);
    }
    for (uint32_t i = 0; i < n_rows; i++) {
        struct snapshot_row *row = &snapshot->rows[i];
        row->parent = i ? (uint32_t)random_below(seed, i) : 0;
        row->cgroup = cgroup_identity_new(i ? snapshot->rows[row->parent].cgroup : NULL, i + 1, "a\"\xff");
    }
    return snapshot;
}

static const char *row_text(const struct snapshot *snapshot, size_t index, struct buffer *out)
{
    AUTO(counts_json_release) struct counts_json json = {0};
    assert_int_equal(counts_json_init(&json, snapshot, UINT64_MAX), 0);
    out->size = 0;
    counts_json_add_row(&json, &snapshot->rows[index], out);
    buffer_add_char(out, '}');
    assert_true(out->size <= counts_json_row_bound(&json, &snapshot->rows[index]));
    return buffer_string(out);
}

static uint64_t member(struct json_object *row, const char *part, const char *event)
{
    return json_object_get_uint64(json_object_object_get(json_object_object_get(row, part), event));
}

static void test_rows_read_back_and_the_root_holds_everything(void **state)
{
    AUTO(buffer_release) struct buffer out = {0};
    for (uint64_t seed = 1, round = 0; round < 100; round++) {
        AUTO(snapshot_unrefp) struct snapshot *snapshot = make_snapshot(1 + random_below(&seed, 30), &seed);
        uint64_t sum = 0;
        for (size_t i = 0; i < snapshot->n_rows; i++) {
            struct snapshot_row *row = &snapshot->rows[i];
            for (size_t e = 0; e < snapshot->width; e++) {
                row->self[e] = random_next(&seed) >> (7 + random_below(&seed, 57));
                row->departed[e] = random_below(&seed, 2) * random_below(&seed, 1000);
            }
            sum += row->self[0] + row->departed[0];
        }
        snapshot_add_up(snapshot);
        assert_int_equal(snapshot->rows[0].total[0], sum);
        for (size_t i = 0; i < snapshot->n_rows; i++) {
            AUTO(json_object_putp) struct json_object *row = json_tokener_parse(row_text(snapshot, i, &out));
            assert_string_equal(json_object_get_string(json_object_object_get(row, "path")),
                                snapshot->rows[i].cgroup->text);
            for (int e = 0; e < 2; e++) {
                assert_int_equal(member(row, "self", snapshot->events[e].name), snapshot->rows[i].self[e]);
                assert_int_equal(member(row, "total", snapshot->events[e].name), snapshot->rows[i].total[e]);
            }
        }
    }
}

static void test_counts_are_exact_and_unmeasured_is_not_zero(void **state)
{
    uint64_t seed = 1;
    AUTO(buffer_release) struct buffer out = {0};
    AUTO(snapshot_unrefp) struct snapshot *snapshot = make_snapshot(1, &seed);
    snprintf(snapshot->events[1].name, sizeof snapshot->events[1].name, "cycles");
    snapshot->rows[0].self[0] = (UINT64_C(1) << 53) + 1;
    snapshot->rows[0].self[TIMES + 1] = 1000000;
    snapshot_add_up(snapshot);
    assert_string_equal(row_text(snapshot, 0, &out),
                        "{\"path\":\"/\",\"id\":1,\"self\":{\"cpu-time\":9007199254740993},"
                        "\"total\":{\"cpu-time\":9007199254740993},\"coverage\":{\"cycles\":0.0000}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_read_back_and_the_root_holds_everything),
        cmocka_unit_test(test_counts_are_exact_and_unmeasured_is_not_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
