/* The daemon's stream on a real loop, with a source that always polls as readable and answers by script. */

#include <fcntl.h>
#include <signal.h>

#include "daemon/trace/stream.h"
#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "tests/unit/unit.h"

#define RUNNING 1
#define LINE "a line\n"

struct rig {
    struct event_base *base;
    struct workers *workers;
    struct fdset *set;
    struct stream *stream;
    int reader, source, source_writer, ending;
    const int *script; /* its last answer is repeated */
    size_t script_size, fills, lines_per_fill, bytes_filled;
};

static int fill(void *context, struct buffer *out)
{
    struct rig *rig = context;
    int answer = rig->script[MIN(rig->fills, rig->script_size - 1)];
    rig->fills++;
    for (size_t i = 0; (answer == STREAM_MORE || answer == STREAM_DRAINED) && i < rig->lines_per_fill; i++)
        buffer_add_text(out, LINE);
    rig->bytes_filled += out->size;
    return answer;
}

static void ended(void *context, int error)
{
    struct rig *rig = context;
    assert_int_equal(rig->ending, RUNNING);
    rig->ending = error;
}

static int set_up(void **state)
{
    struct rig *rig = *state = malloc(sizeof *rig);
    int ends[2], source_ends[2];
    if (!rig || pipe2(ends, O_NONBLOCK) < 0 || pipe(source_ends) < 0 || write(source_ends[1], "", 1) < 0)
        return -1;
    *rig = (struct rig){.base = event_base_new(), .reader = ends[0], .ending = RUNNING, .lines_per_fill = 1};
    rig->source_writer = source_ends[1];
    AUTO(closep) int source = source_ends[0], output = ends[1];
    rig->source = dup(source);
    struct stream_hooks hooks = {fill, ended, rig};
    if (workers_new(rig->base, &rig->workers) < 0 ||
        fdset_new(rig->base, rig->workers, NULL, NULL, &rig->set) < 0)
        return -1;
    return stream_new(rig->base, rig->set, source, output, &hooks, &rig->stream);
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    stream_free(rig->stream);
    fdset_free(rig->set);
    workers_free(rig->workers);
    event_base_free(rig->base);
    closep(&rig->reader);
    closep(&rig->source);
    closep(&rig->source_writer);
    free(rig);
    return 0;
}

#define SCRIPT(rig, ...)                                                                                     \
    static const int answers[] = {__VA_ARGS__};                                                              \
    (rig)->script = answers, (rig)->script_size = ARRAY_SIZE(answers)

/* Reads the output up to its end of file, and returns its size. */
static size_t run_to_the_end(struct rig *rig)
{
    char bytes[4096];
    size_t total = 0;
    for (ssize_t size; (size = read(rig->reader, bytes, sizeof bytes)) != 0; total += (size_t)MAX(size, 0))
        if (size < 0)
            event_base_loop(rig->base, EVLOOP_ONCE);
    return total;
}

static void test_eagain_and_eintr_do_not_end_it_and_end_of_file_does(void **state)
{
    struct rig *rig = *state;
    SCRIPT(rig, -EAGAIN, STREAM_DRAINED, -EINTR, STREAM_EMPTY, -EINTR, STREAM_MORE, STREAM_END);
    assert_int_equal(run_to_the_end(rig), 2 * strlen(LINE));
    assert_int_equal(rig->ending, 0);
    assert_int_equal(rig->fills, rig->script_size);
}

/* A slow machine can only make the pauses longer. */
static void assert_pauses(struct rig *rig)
{
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    while (rig->fills < 6)
        event_base_loop(rig->base, EVLOOP_ONCE);
    assert_true(clock_ns(CLOCK_MONOTONIC) - start_ns > 5 * NS_PER_MS);
    assert_int_equal(rig->ending, RUNNING);
}

static void test_eagain_does_not_spin(void **state)
{
    SCRIPT((struct rig *)*state, -EAGAIN);
    assert_pauses(*state);
}

static void test_eintr_does_not_spin(void **state)
{
    SCRIPT((struct rig *)*state, -EINTR);
    assert_pauses(*state);
}

static void test_a_source_that_hangs_up_is_drained(void **state)
{
    struct rig *rig = *state;
    SCRIPT(rig, STREAM_DRAINED, STREAM_DRAINED, STREAM_EMPTY);
    assert_int_equal(read(rig->source, &(char){0}, 1), 1);
    closep(&rig->source_writer);
    assert_int_equal(run_to_the_end(rig), 2 * strlen(LINE));
    assert_int_equal(rig->ending, 0);
}

static void test_a_read_error_ends_it_after_the_lines_before(void **state)
{
    struct rig *rig = *state;
    SCRIPT(rig, STREAM_MORE, -EIO);
    assert_int_equal(run_to_the_end(rig), strlen(LINE));
    assert_int_equal(rig->ending, -EIO);
}

static void test_a_drain_takes_all_and_outlasts_a_signal(void **state)
{
    struct rig *rig = *state;
    SCRIPT(rig, STREAM_MORE, STREAM_MORE, -EINTR, STREAM_DRAINED, STREAM_EMPTY);
    rig->lines_per_fill = STREAM_BATCH_SIZE / strlen(LINE);
    stream_drain(rig->stream);
    assert_int_equal(run_to_the_end(rig), 3 * rig->lines_per_fill * strlen(LINE));
    assert_int_equal(rig->ending, 0);
}

static void test_a_full_pipe_stops_the_reading_and_a_closed_one_ends_it(void **state)
{
    struct rig *rig = *state;
    SCRIPT(rig, STREAM_MORE);
    rig->lines_per_fill = STREAM_BATCH_SIZE / strlen(LINE);
    for (int turn = 0; turn < 1000; turn++)
        event_base_loop(rig->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    assert_in_range(rig->bytes_filled, 1, fcntl(rig->reader, F_GETPIPE_SZ) + STREAM_BATCH_SIZE);
    closep(&rig->reader);
    while (rig->ending == RUNNING)
        event_base_loop(rig->base, EVLOOP_ONCE);
    assert_int_equal(rig->ending, -EPIPE);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        TEST(test_eagain_and_eintr_do_not_end_it_and_end_of_file_does),
        TEST(test_eagain_does_not_spin),
        TEST(test_eintr_does_not_spin),
        TEST(test_a_source_that_hangs_up_is_drained),
        TEST(test_a_read_error_ends_it_after_the_lines_before),
        TEST(test_a_drain_takes_all_and_outlasts_a_signal),
        TEST(test_a_full_pipe_stops_the_reading_and_a_closed_one_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
