#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "lib/base/file.h"
#include "lib/perfdata/cs_etm.h"
#include "lib/perfdata/reader.h"
#include "lib/perfdata/writer.h"
#include "lib/proc/maps.h"
#include "tests/unit/unit.h"

/* The link wraps the allocators, so that the test can fail the one that is this many calls ahead. */
static int allocations_left = -1;

#define WRAP(name, parameters, arguments)                                                                    \
    void *__real_##name parameters; /* NOLINT(bugprone-macro-parentheses) */                                 \
    void *__wrap_##name parameters; /* NOLINT(bugprone-macro-parentheses) */                                 \
    void *__wrap_##name parameters                                                                           \
    {                                                                                                        \
        return allocations_left-- == 0 ? NULL : __real_##name arguments;                                     \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(reallocarray, (void *array, size_t count, size_t size), (array, count, size))

#define ID_FIELDS                                                                                            \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)

static uint64_t ids[] = {30, 10, 20};

static void make_events(struct perfdata_event *events, uint64_t seed)
{
    /* Without IDENTIFIER, all events must put their ids in the same place. */
    bool identifier = random_below(&seed, 2);
    uint64_t shared = (random_next(&seed) & ID_FIELDS) | PERF_SAMPLE_ID;
    for (size_t i = 0; i < 2; i++) {
        uint64_t type = identifier ? PERF_SAMPLE_IDENTIFIER | (random_next(&seed) & ID_FIELDS) : shared;
        events[i] =
            (struct perfdata_event){{.config = i, .sample_type = type, .sample_id_all = 1}, ids + i, i + 1};
    }
}

/* Item i is a COMM record of event i % 2, with every third replaced by i bytes of trace. */
static int write_items(int fd, bool pipe, uint64_t seed, int n_items)
{
    struct perfdata_event events[2];
    make_events(events, seed);
    AUTO(perfdata_description_release) struct perfdata_description description = {events, 2};
    perfdata_add_string(&description.features[PERFDATA_FEATURE_ARCH], "aarch64");
    AUTO(perfdata_writer_freep) struct perfdata_writer *writer = NULL;
    int r = perfdata_writer_new(&(struct perfdata_output){fd, pipe}, &description, &writer);

    for (int i = 0; r == 0 && i < n_items; i++) {
        AUTO(buffer_release) struct buffer bytes = {0};
        buffer_printf(&bytes, "%0*d", i + 1, 0);
        if (bytes.failed)
            return -ENOMEM;
        AUTO(buffer_release) struct buffer record = {0};
        perfdata_add_record(&record, &(struct perfdata_comm){{PERF_RECORD_COMM}, i, i},
                            sizeof(struct perfdata_comm), bytes.data, &events[i % 2].attr,
                            &(struct perfdata_sample_id){i, i + 1, i + 2, i + 3, ids[i % 2 * 2]});
        r = i % 3 == 2 ? perfdata_writer_add_trace(writer, (struct perfdata_auxtrace){.tid = i},
                                                   &(struct iovec){bytes.data, i}, 1)
                       : perfdata_writer_add_buffer(writer, &record);
    }
    return r ?: perfdata_writer_finish(writer);
}

static void check_item(const struct perfdata_reader *reader, const struct perfdata_item *item, int i)
{
    if (i % 3 == 2) {
        char last;
        assert_int_equal(item->record->auxtrace.tid, i);
        assert_int_equal(item->payload.size, roundup(i, 8));
        assert_int_equal(perfdata_reader_read(reader, item->payload.offset + i - 1, &last, 1, NULL), 0);
        assert_int_equal(last, '0');
        return;
    }
    uint64_t type = item->event->attr.sample_type;
    assert_int_equal(item->event->attr.config, i % 2);
    assert_int_equal(strlen(item->record->comm.name), i + 1);
    assert_int_equal(item->id.tid, type & PERF_SAMPLE_TID ? i + 1 : -1);
    assert_int_equal(item->id.cpu, type & PERF_SAMPLE_CPU ? i + 2 : -1);
    assert_int_equal(item->id.time, type & PERF_SAMPLE_TIME ? i + 3 : 0);
}

/* Returns the number of items, or an error. */
static int read_items(int fd, struct reason *reason)
{
    AUTO(perfdata_reader_freep) struct perfdata_reader *reader = NULL;
    AUTO(perfdata_cursor_freep) struct perfdata_cursor *cursor = NULL;
    int r = perfdata_reader_open(fd, &reader, reason) ?: perfdata_cursor_new(reader, &cursor), n_items = 0;
    struct perfdata_item item;
    while (r >= 0 && (r = perfdata_cursor_next(cursor, &item, reason)) > 0)
        if (item.record->header.type == PERF_RECORD_COMM ||
            item.record->header.type == PERFDATA_RECORD_AUXTRACE)
            check_item(reader, &item, n_items++);
    char arch[8];
    if (r == 0 && n_items > 0) {
        assert_int_equal(perfdata_reader_text(reader, PERFDATA_FEATURE_ARCH, arch, sizeof arch, NULL), 0);
        assert_string_equal(arch, "aarch64");
    }
    return r ?: n_items;
}

static void test_what_is_written_is_read(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        AUTO(closep) int fd = memfd_create("perf.data", 0);
        int n_items = seed < 4 ? 700 : 20;
        assert_int_equal(write_items(fd, seed % 2, seed, n_items), 0);
        assert_int_equal(read_items(fd, NULL), n_items);
    }
}

static void test_input_may_be_a_pipe(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write_items(ends[1], true, 1, 20), 0);
    close(ends[1]);
    assert_int_equal(read_items(ends[0], NULL), 20);
    close(ends[0]);
}

static void test_a_file_cut_anywhere_gives_an_offset(void **state)
{
    AUTO(closep) int fd = memfd_create("perf.data", 0);
    assert_int_equal(write_items(fd, false, 1, 6), 0);
    for (off_t size = lseek(fd, 0, SEEK_END); size-- > 0;) {
        struct reason reason;
        assert_int_equal(ftruncate(fd, size), 0);
        assert_int_equal(read_items(fd, &reason), -EBADMSG);
        assert_non_null(strstr(reason.text, "offset"));
    }
}

static void test_a_file_is_whole_wherever_the_disk_ends(void **state)
{
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    for (int pipe = 0; pipe < 2; pipe++) {
        int before = 0;
        for (rlim_t limit = 1000; limit < 2000; limit += 7) {
            AUTO(closep) int fd = memfd_create("perf.data", 0);
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
            int r = write_items(fd, pipe, 1, 30);
            setrlimit(RLIMIT_FSIZE, &usual);
            assert_int_equal(r, -EFBIG);
            int n_items = read_items(fd, NULL);
            assert_in_range(n_items, MAX(before, 1), 29);
            before = n_items;
        }
    }
}

static void test_each_failed_allocation_is_an_error(void **state)
{
    for (int pipe = 0; pipe < 2; pipe++)
        for (int failing = 0, r = -ENOMEM; r < 0; failing++) {
            AUTO(closep) int fd = memfd_create("perf.data", 0);
            allocations_left = failing;
            r = write_items(fd, pipe, 1, 4) ?: read_items(fd, NULL);
            assert_true(r == 4 ? failing > 10 : r == -ENOMEM);
            /* Trace does not need the record that was made beside it. */
            r = allocations_left < 0 ? -ENOMEM : r;
            allocations_left = -1;
        }
}

static void test_longer_attrs_are_cut(void **state)
{
    struct {
        struct perfdata_file_header header;
        struct perf_event_attr attr;
        uint64_t unknown[5];
        struct perfdata_section ids;
        uint64_t id;
    } file = {.attr = {.size = sizeof file.attr + sizeof file.unknown, .config = 5},
              .unknown = {1, 1, 1, 1, 1},
              .id = 99};
    size_t attr_size = file.attr.size + sizeof file.ids;
    file.header = (struct perfdata_file_header){
        PERFDATA_MAGIC, sizeof file.header, attr_size, {sizeof file.header, attr_size}, {sizeof file}};
    file.ids = (struct perfdata_section){sizeof file - 8, 8};

    AUTO(closep) int fd = memfd_create("perf.data", 0);
    AUTO(perfdata_reader_freep) struct perfdata_reader *reader = NULL;
    assert_int_equal(file_write_all(fd, &file, sizeof file), 0);
    assert_int_equal(perfdata_reader_open(fd, &reader, NULL), 0);
    size_t n_events;
    const struct perfdata_event *event = perfdata_reader_events(reader, &n_events);
    assert_true(n_events == 1 && event->attr.config == 5 && event->n_ids == 1 && event->ids[0] == 99);
}

static void test_coresight_metadata_of_each_version(void **state)
{
    struct cs_etm_unit units[] = {
        {CS_ETM_V3, 0, 1, 2, .ccer = 3, .idr = 4},
        {CS_ETM_V4, 5, 1, 2, .idr0 = 3, 4, 5, 6, 7},
        {CS_ETM_ETE, 9, 1, 2, .idr0 = 3, 4, 5, 6, 7, 8},
    };
    for (unsigned version = 0; version <= 3; version++) {
        units[1].timestamp_source = units[2].timestamp_source = version > 0;
        AUTO(buffer_release) struct buffer bytes = {0};
        cs_etm_info_add(&bytes, &(struct cs_etm_info){version, 11, true, units, ARRAY_SIZE(units)});
        struct perfdata_auxtrace_info *record = (void *)bytes.data;
        AUTO(cs_etm_info_release) struct cs_etm_info info = {0};
        assert_int_equal(cs_etm_info_parse(record, 0, &info, NULL), version == 3 ? -ENOTSUP : 0);
        if (version == 3)
            break;
        assert_true(info.version == version && info.pmu_type == 11 && info.snapshot && info.n_units == 3);
        assert_memory_equal(info.units, units, sizeof units);
        while ((record->header.size -= 8) >= sizeof *record)
            assert_int_equal(cs_etm_info_parse(record, 0, &info, NULL), -EBADMSG);
    }
}

static void test_lines_of_proc_maps(void **state)
{
    struct proc_mapping mapping;
    assert_int_equal(
        proc_mapping_parse("7f00-8f00 r-xs 0001a000 fe:1b 4294967297     /opt/a b (deleted)", &mapping), 0);
    assert_true(mapping.start == 0x7f00 && mapping.end == 0x8f00 && mapping.offset == 0x1a000);
    assert_true(mapping.major == 0xfe && mapping.minor == 0x1b && mapping.inode == 4294967297);
    assert_true(mapping.prot == (PROT_READ | PROT_EXEC) && mapping.flags == MAP_SHARED);
    assert_string_equal(mapping.path, "/opt/a b (deleted)");
    assert_int_equal(proc_mapping_parse("1-2 -w-p 0 00:00 0", &mapping), 0);
    assert_string_equal(mapping.path, "");
    assert_int_equal(proc_mapping_parse("1-2 rw-p 0 00", &mapping), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_is_written_is_read),
        cmocka_unit_test(test_input_may_be_a_pipe),
        cmocka_unit_test(test_a_file_cut_anywhere_gives_an_offset),
        cmocka_unit_test(test_a_file_is_whole_wherever_the_disk_ends),
        cmocka_unit_test(test_each_failed_allocation_is_an_error),
        cmocka_unit_test(test_longer_attrs_are_cut),
        cmocka_unit_test(test_coresight_metadata_of_each_version),
        cmocka_unit_test(test_lines_of_proc_maps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
