/* perfctl top's arithmetic, on replies from a host with a PMU. */

#include "cli/top/figures.h"
#include "cli/top/view.h"
#include "tests/unit/unit.h"

struct counts {
    uint64_t time, cycles, instructions;
};

static void receive(struct model *model, unsigned second, const char *id, struct counts counts)
{
    AUTO(buffer_release) struct buffer reply = {0};
    buffer_printf(&reply,
                  "{\"monotonicNs\":%u000000000,\"complete\":true,\"events\":["
                  "{\"name\":\"cpu-time\",\"unit\":\"ns\",\"idle\":0},{\"name\":\"cycles\",\"idle\":0},"
                  "{\"name\":\"cache-misses\",\"idle\":0},{\"name\":\"instructions\",\"idle\":0}],"
                  "\"cgroups\":[{\"path\":\"/a\",\"id\":%s,"
                  "\"self\":{\"cpu-time\":%lu,\"cycles\":%lu,\"instructions\":%lu}}]}",
                  second, id, counts.time, counts.cycles, counts.instructions);
    assert_int_equal(model_read(model, buffer_string(&reply)), 1);
}

static void assert_shows(const struct model *model, uint64_t id, const char *key, const char *expected)
{
    AUTO(view_release) struct view view = {0};
    snprintf(view.sort_key, sizeof view.sort_key, "%s", key);
    assert_int_equal(view_update(&view, model), 0);
    const struct column *column = &view.columns[view.sort_column];
    struct readable text =
        column_text(column->format, column_value(column, model, model_find(model, id), SCOPE_SELF));
    assert_string_equal(text.text, expected);
    assert_in_range(strlen(text.text), 1, column_width(column));
}

static void rates_and_instructions_per_cycle(void **state)
{
    AUTO(model_release) struct model model = {0};
    receive(&model, 1, "7", (struct counts){1000, 1000, 9000});
    assert_shows(&model, 7, "cpu-time", "-");
    receive(&model, 3, "7", (struct counts){255388001000, 1400, 9600});
    assert_shows(&model, 7, "cpu-time", "12769.4");
    assert_shows(&model, 7, "cycles", "200");
    assert_shows(&model, 7, "ipc", "1.50");
    assert_shows(&model, 7, "cache-misses", "-");

    /* The same path again, made and removed within the interval. */
    receive(&model, 4, "0,\"formerId\":8", (struct counts){50000000, 0, 0});
    assert_shows(&model, 8, "cpu-time", "5.0");
    assert_shows(&model, 7, "cpu-time", "0.0");
    assert_shows(&model, 7, "ipc", "-");
}

static void throttling_is_of_the_last_interval(void **state)
{
    AUTO(model_release) struct model model = {0};
    receive(&model, 1, "7", (struct counts){0});
    figures_read(&model, "{\"timeNs\":1,\"cgroups\":[{\"id\":7,\"periods\":100,\"throttledPeriods\":90}]}");
    assert_shows(&model, 7, "throttled", "-");
    figures_read(&model, "{\"timeNs\":2,\"cgroups\":[{\"id\":7,\"periods\":120,\"throttledPeriods\":95,"
                         "\"cpuSomeAvg10\":12.50}]}");
    assert_shows(&model, 7, "throttled", "25.0");
    assert_shows(&model, 7, "cpu-psi", "12.5");
    assert_shows(&model, 7, "memory", "-");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rates_and_instructions_per_cycle),
        cmocka_unit_test(throttling_is_of_the_last_interval),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
