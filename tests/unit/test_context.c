/* The controllers' files in both forms, since a host has only one of them. */

#include <sys/stat.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/context/context.h"
#include "tests/unit/unit.h"

struct file {
    const char *name, *text;
};

static int make_mount(const char *name, const struct file *files)
{
    mkdir(name, 0755);
    int mount = open(name, O_PATH | O_CLOEXEC);
    for (; files->name; files++) {
        AUTO(closep) int fd = openat(mount, files->name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
        assert_int_equal(file_write_all(fd, files->text, strlen(files->text)), 0);
    }
    return mount;
}

static const struct file v2_files[] = {
    {"cpu.stat", "usage_usec 99\nnr_periods 10\nnr_throttled 4\nthrottled_usec 7\nnr_bursts 0\n"},
    {"memory.current", "4096\n"},
    {"memory.max", "max\n"},
    {"memory.events", "max 9\noom 3\noom_kill 2\noom_group_kill 1\n"},
    {"io.stat", "8:0 rbytes=100 wbytes=200 rios=1 wios=2 dbytes=5\n8:16 rbytes=10 wbytes=20 rios=3 wios=4\n"},
    {0},
};

static const struct file v1_files[] = {
    {"cpu.stat", "nr_periods 10\nnr_throttled 4\nthrottled_time 7000\n"},
    {"memory.usage_in_bytes", "4096\n"},
    {"memory.limit_in_bytes", "9223372036854771712\n"},
    {"memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 2\n"},
    {"blkio.throttle.io_service_bytes_recursive",
     "8:0 Read 100\n8:0 Write 200\n8:0 Total 300\n8:16 Read 10\n8:16 Write 20\nTotal 330\n"},
    {"blkio.throttle.io_serviced_recursive", "8:0 Read 4\n8:0 Write 6\nTotal 10\n"},
    {0},
};

static void both_versions_give_the_same_figures(void **state)
{
    static const uint64_t expected[CONTEXT_FIELDS] = {10, 4, 7000, 4096, 0, 2, 110, 220, 4, 6};
    AUTO(closep) int v1 = make_mount("v1", v1_files);
    AUTO(closep) int v2 = make_mount("v2", v2_files);
    const struct context_mounts hosts[] = {{v2, {-1, -1, -1, -1}}, {-1, {v1, v1, v1, -1}}};
    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
        struct context context;
        context_read(&hosts[i], "/", ~0U, &context);
        assert_memory_equal(context.values, expected, sizeof expected);
        assert_int_equal(context.present,
                         ((1U << CONTEXT_CPU_SOME_NS) - 1) ^ 1U << CONTEXT_MEMORY_LIMIT_BYTES);
        context_read(&hosts[i], "/gone", ~0U, &context);
        assert_int_equal(context.present, 0);
    }
}

static void pressure_has_totals_and_an_average(void **state)
{
    static const struct file files[] = {{"io.pressure", "some avg10=12.05 avg60=3.00 avg300=0.00 total=9\n"
                                                        "full avg10=1.00 avg60=0.00 avg300=0.00 total=8\n"},
                                        {0}};
    AUTO(closep) int v2 = make_mount("pressure", files);
    struct context context;
    context_read(&(struct context_mounts){v2, {-1, -1, -1, -1}}, "/", context_kind_bit("pressure"), &context);
    assert_int_equal(context.values[CONTEXT_IO_SOME_NS], 9000);
    assert_int_equal(context.values[CONTEXT_IO_FULL_NS], 8000);
    assert_int_equal(context.values[CONTEXT_IO_SOME_AVG10], 1205);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_versions_give_the_same_figures),
        cmocka_unit_test(pressure_has_totals_and_an_average),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
