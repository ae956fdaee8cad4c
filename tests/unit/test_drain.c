/* From rings that the test fills, through the writer, to what the reader finds. */

#include "lib/perfdata/reader.h"
#include "lib/record/drain.h"
#include "tests/unit/fake_ring.h"
#include "tests/unit/unit.h"

#define ID 7

struct bench {
    uint64_t id;
    struct perfdata_event event;
    struct drain drain;
    struct ring *ring;
    int fd;
    struct perfdata_writer *writer;
    struct perfdata_reader *reader;
    struct perfdata_cursor *cursor;
};

static void begin(struct bench *bench, struct drain_ring ring, struct perf_event_attr attr)
{
    attr.sample_type |= PERF_SAMPLE_IDENTIFIER;
    *bench = (struct bench){ID, {attr, &bench->id, 1}, .fd = memfd_create("perf.data", 0)};
    bench->drain.rings = malloc(sizeof ring);
    assert_non_null(bench->drain.rings);
    bench->drain.rings[bench->drain.n_rings++] = ring;
    bench->ring = &bench->drain.rings->ring;
    assert_int_equal(perfdata_writer_new(&(struct perfdata_output){bench->fd},
                                         &(struct perfdata_description){&bench->event, 1}, &bench->writer),
                     0);
}

static void drain(struct bench *bench, bool snapshot)
{
    assert_int_equal(drain_rings(&bench->drain, bench->writer, snapshot), 0);
}

static bool next(struct bench *bench, uint32_t type, struct perfdata_item *item)
{
    if (!bench->reader) {
        assert_int_equal(perfdata_reader_open(bench->fd, &bench->reader, NULL), 0);
        assert_int_equal(perfdata_cursor_new(bench->reader, &bench->cursor), 0);
    }
    int r;
    while ((r = perfdata_cursor_next(bench->cursor, item, NULL)) > 0 && item->record->header.type != type)
        continue;
    assert_true(r >= 0);
    return r;
}

static void end(struct bench *bench)
{
    perfdata_cursor_free(bench->cursor);
    perfdata_reader_free(bench->reader);
    perfdata_writer_free(bench->writer);
    drain_release(&bench->drain);
    close(bench->fd);
}

struct sample {
    struct perf_event_header header;
    uint64_t id, time, filler[8];
};

static struct sample sample_at(uint64_t time, uint64_t *seed)
{
    return (struct sample){{PERF_RECORD_SAMPLE, .size = 24 + 8 * random_below(seed, 9)}, ID, time};
}

static void test_records_survive_wrapping(void **state)
{
    struct bench bench;
    begin(&bench, (struct drain_ring){fake_ring(512, 0)},
          (struct perf_event_attr){.sample_type = PERF_SAMPLE_TIME});
    uint64_t seed = 1;
    for (uint64_t time = 0; time < 2000; time++) {
        struct sample sample = sample_at(time, &seed);
        if (fake_room(bench.ring) < sample.header.size || random_below(&seed, 10) == 0)
            drain(&bench, false);
        fake_write(bench.ring, &sample, sample.header.size);
    }
    drain(&bench, false);
    fake_write(bench.ring, &(struct perfdata_lost){{PERF_RECORD_LOST, .size = 24}, ID, 5}, 24);
    drain(&bench, false);

    struct perfdata_item item;
    uint64_t found = 0;
    while (next(&bench, PERF_RECORD_SAMPLE, &item))
        assert_int_equal(item.id.time, found++);
    assert_int_equal(found, 2000);
    assert_int_equal(bench.drain.tally.samples, 2000);
    assert_int_equal(bench.drain.tally.lost, 5);
    end(&bench);
}

static void test_snapshots_hold_the_newest_records_once_and_in_order(void **state)
{
    struct bench bench;
    begin(&bench, (struct drain_ring){fake_ring(1024, 0), .overwrite = true, .fd = -1},
          (struct perf_event_attr){.sample_type = PERF_SAMPLE_TIME});
    uint64_t seed = 2, time = 0, ends[200], counts[200];
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        uint64_t written = random_below(&seed, 40), before = bench.drain.tally.samples;
        for (uint64_t j = 0; j < written; j++) {
            struct sample sample = sample_at(time++, &seed);
            fake_write_backward(bench.ring, &sample, sample.header.size);
        }
        drain(&bench, false);
        assert_int_equal(bench.drain.tally.samples, before);
        drain(&bench, true);
        ends[i] = time;
        counts[i] = bench.drain.tally.samples - before;
        assert_in_range(counts[i], MIN(written, 1024 / sizeof(struct sample) - 1), written);
    }

    struct perfdata_item item = {0};
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
        for (time = ends[i] - counts[i]; time < ends[i]; time++) {
            assert_true(next(&bench, PERF_RECORD_SAMPLE, &item));
            assert_int_equal(item.id.time, time);
        }
    end(&bench);
}

static char trace_byte(uint64_t position)
{
    return (char)random_next(&position);
}

static void write_fragment(struct ring *ring, size_t size, uint64_t flags)
{
    struct perfdata_aux record = {
        {PERF_RECORD_AUX, .size = sizeof record}, ring->control->aux_head, size, flags};
    for (size_t i = 0; i < size; i++)
        fake_write_trace(ring, &(char){trace_byte(record.offset + i)}, 1);
    fake_write(ring, &record, sizeof record);
}

/* Returns how many bytes of trace, not of padding, the item has. */
static uint64_t check_trace(const struct bench *bench, const struct perfdata_item *item)
{
    char bytes[256];
    assert_in_range(item->payload.size, 8, sizeof bytes);
    assert_int_equal(item->payload.size % 8, 0);
    assert_int_equal(
        perfdata_reader_read(bench->reader, item->payload.offset, bytes, item->payload.size, NULL), 0);
    size_t size = 0;
    while (size < item->payload.size && bytes[size] == trace_byte(item->record->auxtrace.offset + size))
        size++;
    return size;
}

static void test_trace_survives_wrapping_and_truncation(void **state)
{
    struct bench bench;
    begin(&bench, (struct drain_ring){fake_ring(4096, 256), .cpu = -1, .tid = 42},
          (struct perf_event_attr){0});
    uint64_t seed = 3, truncations = 0, ends[500], n_pieces = 0;
    while (n_pieces < ARRAY_SIZE(ends)) {
        size_t wanted = 1 + random_below(&seed, 150), size = MIN(wanted, fake_trace_room(bench.ring));
        truncations += size < wanted;
        write_fragment(bench.ring, size, size < wanted ? PERF_AUX_FLAG_TRUNCATED : 0);
        if (size < wanted || random_below(&seed, 3) == 0) {
            drain(&bench, false);
            assert_int_equal(fake_trace_room(bench.ring), 256);
            ends[n_pieces++] = bench.ring->control->aux_head;
        }
    }
    assert_true(truncations > 10);
    assert_int_equal(bench.drain.tally.trace_gaps, truncations);
    assert_int_equal(bench.drain.tally.trace_bytes, bench.ring->control->aux_head);
    assert_int_equal(bench.drain.tally.lost_trace_bytes, 0);

    struct perfdata_item item = {0};
    for (uint64_t i = 0, start = 0; i < n_pieces; start = ends[i++]) {
        assert_true(next(&bench, PERFDATA_RECORD_AUXTRACE, &item));
        assert_int_equal(item.record->auxtrace.offset, start);
        assert_true(item.record->auxtrace.tid == 42 && item.record->auxtrace.cpu == -1);
        assert_true(check_trace(&bench, &item) >= ends[i] - start);
        assert_true(next(&bench, PERF_RECORD_AUX, &item));
        assert_int_equal(item.record->aux.offset, start);
    }
    end(&bench);
}

static void test_overrun_trace_keeps_the_newest_bufferful(void **state)
{
    struct bench bench;
    begin(&bench, (struct drain_ring){fake_ring(512, 256)}, (struct perf_event_attr){0});
    write_fragment(bench.ring, 700, 0);
    drain(&bench, false);
    assert_int_equal(bench.drain.tally.lost_trace_bytes, 700 - 256);

    struct perfdata_item item = {0};
    assert_true(next(&bench, PERFDATA_RECORD_AUXTRACE, &item));
    assert_int_equal(item.record->auxtrace.offset, 700 - 256);
    assert_int_equal(check_trace(&bench, &item), 256);
    end(&bench);
}

struct group_sample {
    struct perf_event_header header;
    uint64_t id;
    int32_t pid, tid;
    uint64_t time, members, enabled, running, first, first_id, second, second_id;
};

static void test_threads_counts_become_running_totals(void **state)
{
    struct bench bench;
    struct perf_event_attr attr = {
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_READ,
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED |
                       PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    begin(&bench, (struct drain_ring){fake_ring(512, 0)}, attr);
    assert_int_equal(totals_add_group(&bench.drain.totals, &bench.event), 0);

    uint64_t seed = 4, steps[4] = {0};
    for (int i = 0; i < 1000; i++) {
        int tid = (int)random_below(&seed, ARRAY_SIZE(steps));
        uint64_t n = ++steps[tid];
        struct group_sample sample = {{PERF_RECORD_SAMPLE, .size = sizeof sample},
                                      ID,
                                      1,
                                      tid,
                                      i,
                                      2,
                                      10 * n,
                                      5 * n,
                                      3 * n,
                                      ID,
                                      7 * n,
                                      ID + 1};
        fake_write(bench.ring, &sample, sizeof sample);
        if (random_below(&seed, 8) == 0) {
            struct perfdata_task record = {{PERF_RECORD_EXIT, .size = sizeof record}, .tid = tid, .time = i};
            fake_write(bench.ring, &record, sizeof record);
            steps[tid] = 0;
        }
        drain(&bench, false);
    }

    struct perfdata_item item;
    uint64_t n = 0;
    while (next(&bench, PERF_RECORD_SAMPLE, &item) && ++n) {
        uint64_t expected[] = {2, 10 * n, 5 * n, 3 * n, ID, 7 * n, ID + 1};
        assert_memory_equal(&((const struct group_sample *)item.record)->members, expected, sizeof expected);
    }
    assert_int_equal(n, 1000);
    end(&bench);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_records_survive_wrapping),
        cmocka_unit_test(test_snapshots_hold_the_newest_records_once_and_in_order),
        cmocka_unit_test(test_trace_survives_wrapping_and_truncation),
        cmocka_unit_test(test_overrun_trace_keeps_the_newest_bufferful),
        cmocka_unit_test(test_threads_counts_become_running_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
