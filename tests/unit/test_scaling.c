#include "lib/base/clock.h"
#include "lib/counts/scaling.h"
#include "tests/unit/unit.h"

struct estimator {
    struct reading since;
    uint64_t added;
};

static uint64_t estimate(struct estimator *estimator, uint64_t count, uint64_t enabled, uint64_t running)
{
    estimator->added +=
        scaling_advance(&estimator->since, &(struct reading){count, running, enabled - running});
    return count + estimator->added;
}

static void test_each_interval_is_scaled_by_itself(void **state)
{
    struct estimator estimator = {0};
    assert_int_equal(estimate(&estimator, 100, 100, 50), 200);
    assert_int_equal(estimate(&estimator, 110, 200, 150), 210);
}

static void test_an_event_that_never_ran_makes_no_spike(void **state)
{
    struct estimator estimator = {0};
    assert_int_equal(estimate(&estimator, 0, 1000000, 0), 0);
    assert_int_equal(estimate(&estimator, 7, 60 * NS_PER_S, 10), 7);
    assert_int_equal(estimate(&estimator, 107, 61 * NS_PER_S, 10 + NS_PER_S), 107);
}

static void test_a_short_turn_off_the_pmu_is_scaled_by_the_next(void **state)
{
    struct estimator estimator = {0};
    assert_int_equal(estimate(&estimator, 0, 4000, 0), 0);
    assert_int_equal(estimate(&estimator, 500, 8000, 4000), 1000);
}

static void test_a_steady_rate_is_recovered_and_never_falls(void **state)
{
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        struct estimator estimator = {0};
        uint64_t rate = 1 + random_below(&seed, 5), enabled = 0, running = 0, previous = 0;
        for (int turn = 0; turn < 300; turn++) {
            uint64_t length = 1 + random_below(&seed, 4 * NS_PER_MS);
            enabled += length;
            running += random_below(&seed, 3) == 0 ? length : 0;
            uint64_t now = estimate(&estimator, running * rate, enabled, running);
            assert_in_range(now, previous, enabled * rate);
            previous = now;
        }
        assert_int_equal(
            estimate(&estimator, (running + NS_PER_S) * rate, enabled + NS_PER_S, running + NS_PER_S),
            (enabled + NS_PER_S) * rate);
    }
}

static void test_status_follows_the_recent_past(void **state)
{
    static const struct {
        uint64_t covered_ms, missed_ms;
        enum event_status status;
    } steps[] = {{1000, 0, EVENT_COUNTING},       {1000, 4, EVENT_COUNTING},
                 {1500, 500, EVENT_MULTIPLEXED},  {1504, 500, EVENT_MULTIPLEXED},
                 {1504, 1500, EVENT_MULTIPLEXED}, {1504, 2500, EVENT_STARVED},
                 {1514, 2500, EVENT_COUNTING}};
    struct coverage coverage = {0};
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        coverage_update(
            &coverage, &(struct reading){0, steps[i].covered_ms * NS_PER_MS, steps[i].missed_ms * NS_PER_MS});
        assert_int_equal(coverage.status, steps[i].status);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_interval_is_scaled_by_itself),
        cmocka_unit_test(test_an_event_that_never_ran_makes_no_spike),
        cmocka_unit_test(test_a_short_turn_off_the_pmu_is_scaled_by_the_next),
        cmocka_unit_test(test_a_steady_rate_is_recovered_and_never_falls),
        cmocka_unit_test(test_status_follows_the_recent_past),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
