#include <fcntl.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/fdset.h"
#include "lib/base/basics.h"
#include "tests/unit/unit.h"

struct rig {
    struct event_base *base;
    struct workers *workers;
    struct fdset *set;
    unsigned idles;
};

struct probe {
    struct fdset_entry *entry;
    struct probe *victim; /* removed by this one's `readable` */
    int fd, writer;
    unsigned properties, calls, bytes, destroyed;
};

static void on_idle(void *context)
{
    struct rig *rig = context;
    assert_int_equal(fdset_live(rig->set), 0);
    rig->idles++;
}

static void on_readable(void *context, int fd)
{
    struct probe *probe = context;
    assert_int_equal(probe->destroyed, 0);
    probe->calls++;
    char byte;
    do
        if (read(fd, &byte, 1) != 1)
            break;
    while (++probe->bytes && probe->properties & FDSET_OUTLIVES_WRITERS);
    if (probe->victim)
        fdset_remove(probe->victim->entry);
}

static void on_destroy(void *context, int fd)
{
    struct probe *probe = context;
    assert_int_not_equal(fcntl(fd, F_GETFD), -1);
    probe->destroyed++;
    fdset_remove(probe->entry);
    probe->entry = NULL;
}

static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    rig->base = event_base_new();
    return workers_new(rig->base, &rig->workers)
               ?: fdset_new(rig->base, rig->workers, on_idle, rig, &rig->set);
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    fdset_free(rig->set);
    workers_free(rig->workers);
    event_base_free(rig->base);
    free(rig);
    return 0;
}

static void turn(struct rig *rig, unsigned times)
{
    while (times-- > 0)
        event_base_loop(rig->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static int add(struct rig *rig, struct probe *probe, int fd, unsigned properties)
{
    probe->fd = fd;
    probe->properties = properties;
    return fdset_add(rig->set, fd, properties, &(struct fdset_hooks){on_readable, on_destroy, probe},
                     &probe->entry);
}

static void add_pipe(struct rig *rig, struct probe *probe, unsigned properties)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    *probe = (struct probe){.writer = ends[1]};
    assert_int_equal(add(rig, probe, ends[0], properties), 0);
}

static unsigned count_open_fds(void)
{
    unsigned count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void test_only_keep_alive_entries_count(void **state)
{
    struct rig *rig = *state;
    struct probe first, second, control;
    add_pipe(rig, &first, FDSET_KEEPS_ALIVE | FDSET_POLLED);
    add_pipe(rig, &second, FDSET_KEEPS_ALIVE | FDSET_POLLED);
    add_pipe(rig, &control, FDSET_POLLED);
    close(first.writer);
    turn(rig, 3);
    assert_int_equal(fdset_live(rig->set), 1);
    assert_int_equal(rig->idles, 0);
    close(second.writer);
    turn(rig, 3);
    assert_int_equal(rig->idles, 1);
    assert_int_equal(control.destroyed, 0);
    fdset_free(TAKE(rig->set));
    assert_true(first.destroyed == 1 && second.destroyed == 1 && control.destroyed == 1);
    close(control.writer);
}

static void test_a_pipe_is_drained_before_it_hangs_up(void **state)
{
    struct probe probe;
    add_pipe(*state, &probe, FDSET_POLLED);
    assert_int_equal(write(probe.writer, "abc", 3), 3);
    close(probe.writer);
    turn(*state, 10);
    assert_int_equal(probe.bytes, 3);
    assert_int_equal(probe.calls, 3);
    assert_int_equal(probe.destroyed, 1);
}

static void test_a_perf_event_gets_one_last_call(void **state)
{
    struct rig *rig = *state;
    struct probe polled, counting;
    add_pipe(rig, &polled, FDSET_POLLED | FDSET_PERF_EVENT);
    add_pipe(rig, &counting, FDSET_PERF_EVENT);
    close(polled.writer);
    close(counting.writer);
    turn(rig, 10);
    assert_true(polled.calls == 1 && polled.destroyed == 1);
    assert_true(counting.calls == 0 && counting.destroyed == 0);
    fdset_free(TAKE(rig->set));
}

static void test_closing_a_perf_event_is_left_to_a_worker(void **state)
{
    struct rig *rig = *state;
    struct probe probe;
    add_pipe(rig, &probe, FDSET_PERF_EVENT);
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fdset_remove(probe.entry);
    fdset_unmap(rig->set, page, 1);
    assert_int_not_equal(fcntl(probe.fd, F_GETFD), -1);
    assert_int_equal(msync(page, 1, MS_ASYNC), 0);
    fdset_free(TAKE(rig->set));
    workers_drain(rig->workers);
    assert_int_equal(fcntl(probe.fd, F_GETFD), -1);
    assert_int_equal(msync(page, 1, MS_ASYNC), -1);
    close(probe.writer);
}

static void test_a_fifo_neither_spins_nor_goes_deaf(void **state)
{
    struct rig *rig = *state;
    struct probe probe = {0};
    assert_int_equal(mkfifo("fdset.fifo", 0600), 0);
    assert_int_equal(
        add(rig, &probe, open("fdset.fifo", O_RDONLY | O_NONBLOCK), FDSET_POLLED | FDSET_OUTLIVES_WRITERS),
        0);
    for (unsigned writers = 1; writers <= 3; writers++) {
        int writer = open("fdset.fifo", O_WRONLY);
        assert_int_equal(write(writer, "ab", 2), 2);
        close(writer);
        turn(rig, 50);
        assert_int_equal(probe.bytes, 2 * writers);
        assert_int_equal(probe.calls, writers);
    }
    unlink("fdset.fifo");
    fdset_free(TAKE(rig->set));
    assert_int_equal(probe.destroyed, 1);
}

static void test_a_pidfd_hangs_up_when_its_process_exits(void **state)
{
    struct rig *rig = *state;
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    assert_int_equal(fdset_add(rig->set, pidfd_open(pid, 0), FDSET_KEEPS_ALIVE | FDSET_POLLED, NULL, NULL),
                     0);
    while (rig->idles == 0)
        event_base_loop(rig->base, EVLOOP_ONCE);
    assert_int_equal(waitpid(pid, NULL, WNOHANG), pid);
}

static void test_a_refused_fd_is_destroyed(void **state)
{
    struct probe probe = {0};
    assert_int_equal(add(*state, &probe, memfd_create("regular", 0), FDSET_POLLED), -EPERM);
    assert_int_equal(probe.destroyed, 1);
    assert_int_equal(fcntl(probe.fd, F_GETFD), -1);
}

static void act_at_random(struct rig *rig, struct probe *probes, unsigned *n_probes, uint64_t *seed)
{
    uint64_t action = *n_probes > 0 ? random_below(seed, 8) : 0;
    if (action < 2) {
        add_pipe(rig, &probes[(*n_probes)++], (unsigned)random_below(seed, 16));
        return;
    }
    struct probe *probe = &probes[random_below(seed, *n_probes)];
    if (action == 2)
        closep(&probe->writer);
    else if (action == 3)
        fdset_remove(probe->entry);
    else if (action == 4)
        probe->victim = &probes[random_below(seed, *n_probes)];
    else if (action == 5 && probe->entry && probe->writer >= 0)
        assert_int_equal(write(probe->writer, "x", 1), 1);
    else
        turn(rig, 1);
}

static void test_rules_hold_for_any_history(void **state)
{
    enum {
        STEPS = 60
    };
    struct rig *rig = *state;
    fdset_free(TAKE(rig->set));
    unsigned open_fds = count_open_fds();
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        struct probe probes[STEPS];
        unsigned n_probes = 0, live = 0;
        bool was_live = false;
        rig->idles = 0;
        assert_int_equal(fdset_new(rig->base, rig->workers, on_idle, rig, &rig->set), 0);
        for (int step = 0; step < STEPS; step++) {
            act_at_random(rig, probes, &n_probes, &seed);
            was_live |= fdset_live(rig->set) > 0;
        }
        turn(rig, STEPS);
        for (struct probe *probe = probes; probe < probes + n_probes; probe++) {
            live += probe->properties & FDSET_KEEPS_ALIVE && !probe->destroyed;
            if (probe->writer < 0 &&
                (probe->properties & (FDSET_POLLED | FDSET_OUTLIVES_WRITERS)) == FDSET_POLLED)
                assert_int_equal(probe->destroyed, 1);
            assert_true(probe->calls <= probe->bytes + 1);
        }
        assert_int_equal(fdset_live(rig->set), live);
        assert_true(live > 0 || (rig->idles > 0) == was_live);
        fdset_free(TAKE(rig->set));
        for (struct probe *probe = probes; probe < probes + n_probes; probe++) {
            assert_int_equal(probe->destroyed, 1);
            closep(&probe->writer);
        }
    }
    workers_drain(rig->workers);
    assert_int_equal(count_open_fds(), open_fds);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_only_keep_alive_entries_count),      TEST(test_a_pipe_is_drained_before_it_hangs_up),
        TEST(test_a_perf_event_gets_one_last_call),    TEST(test_closing_a_perf_event_is_left_to_a_worker),
        TEST(test_a_fifo_neither_spins_nor_goes_deaf), TEST(test_a_pidfd_hangs_up_when_its_process_exits),
        TEST(test_a_refused_fd_is_destroyed),          TEST(test_rules_hold_for_any_history),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
