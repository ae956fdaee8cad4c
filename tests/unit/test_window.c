#include "daemon/profile/continuous/window.h"
#include "lib/stacks/pprof.h"
#include "tests/unit/unit.h"

#define START_NS 1000000

static const struct stacks_info info = {"cpu", "nanoseconds", 1};

static void add_slice(struct window *window, uint64_t start_ns, uint64_t duration_ns, uint64_t weight)
{
    AUTO(stacks_freep) struct stacks *slice = stacks_new(&info);
    stacks_info(slice)->start_ns = start_ns;
    stacks_info(slice)->duration_ns = duration_ns;
    int stack = stacks_push(slice, STACKS_ROOT, stacks_frame(slice, &(struct frame){"main"}));
    AUTO(buffer_release) struct buffer pprof = {0};
    assert_int_equal(stacks_add(slice, stack, STACKS_NO_LABELS, weight), 0);
    assert_int_equal(pprof_write(slice, NULL, &pprof), 0);
    assert_int_equal(window_add(window, stacks_info(slice), &pprof), 0);
}

static uint64_t weight_in(const struct window *window, uint64_t since_ns, uint64_t until_ns)
{
    AUTO(stacks_freep) struct stacks *sum = stacks_new(&info);
    assert_int_equal(window_merge(window, since_ns, until_ns, NULL, sum, NULL), 0);
    return stacks_total(sum);
}

static void test_adjoining_periods_add_up(void **state)
{
    struct window window = {0};
    uint64_t seed = 0, at_ns = START_NS, total = 0;
    for (int i = 0; i < 30; i++) {
        uint64_t duration_ns = 1 + 2 * random_below(&seed, 50), weight = 1 + random_below(&seed, 1000);
        add_slice(&window, at_ns, duration_ns, weight);
        at_ns += duration_ns;
        total += weight;
    }
    for (int i = 0; i < 30; i++) {
        uint64_t middle_ns = START_NS + random_below(&seed, at_ns - START_NS);
        assert_int_equal(weight_in(&window, 0, middle_ns) + weight_in(&window, middle_ns, 2 * at_ns), total);
    }
    assert_true(weight_in(&window, at_ns - 1, at_ns) > 0);
    window_trim(&window, 0, 0);
}

static void test_oldest_go_first(void **state)
{
    struct window window = {0};
    for (uint64_t i = 0; i < 40; i++) {
        add_slice(&window, START_NS + 10 * i, 10, UINT64_C(1) << i);
        window_trim(&window, 0, 2000);
        assert_in_range(window.bytes, 1, 2000);
    }
    assert_in_range(window.n_slices, 4, 39);
    assert_int_equal(weight_in(&window, 0, UINT64_MAX),
                     (UINT64_C(1) << 40) - (UINT64_C(1) << (40 - window.n_slices)));
    window_trim(&window, START_NS + 385, SIZE_MAX);
    assert_int_equal(weight_in(&window, 0, UINT64_MAX), UINT64_C(3) << 38);
    window_trim(&window, UINT64_MAX, SIZE_MAX);
    assert_int_equal(window.bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_adjoining_periods_add_up),
                                       cmocka_unit_test(test_oldest_go_first)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
