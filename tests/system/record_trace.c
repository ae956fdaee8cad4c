/*
 * Records CoreSight trace without the hardware: record_trace DEVICES EVENT per-cpu|per-thread INPUT OUTPUT
 *
 * The event is prepared from a made-up sysfs folder, for CPUs 0 and 1. The records and the trace of INPUT,
 * unless it is empty, pass through rings so small that they wrap, and are drained as perfd drains the
 * kernel's.
 */

#include <err.h>
#include <fcntl.h>

#include "lib/events/evlist.h"
#include "lib/perfdata/reader.h"
#include "lib/record/attrs.h"
#include "lib/record/coresight.h"
#include "lib/record/drain.h"
#include "tests/unit/fake_ring.h"

#define RING_BYTES 1024
#define TRACE_BYTES 128

struct replay {
    struct perfdata_reader *reader;
    struct perfdata_writer *writer;
    struct perfdata_event event;
    struct drain drain;
    bool per_cpu;
    struct reason reason;
};

static void check(struct replay *replay, int r)
{
    if (r < 0)
        errx(EXIT_FAILURE, "%s", replay->reason.text[0] ? replay->reason.text : strerror(-r));
}

static struct drain_ring *ring_of(struct replay *replay, const struct perfdata_sample_id *id)
{
    struct drain *drain = &replay->drain;
    int cpu = replay->per_cpu ? id->cpu : -1, tid = replay->per_cpu ? -1 : id->tid;
    for (size_t i = 0; i < drain->n_rings; i++)
        if (drain->rings[i].cpu == cpu && drain->rings[i].tid == tid)
            return &drain->rings[i];
    check(replay,
          array_reserve(&drain->rings, &drain->rings_capacity, drain->n_rings + 1, sizeof *drain->rings));
    drain->rings[drain->n_rings] = (struct drain_ring){fake_ring(RING_BYTES, TRACE_BYTES), cpu, tid};
    return &drain->rings[drain->n_rings++];
}

/* INPUT has one piece of trace for each ring. */
static void write_trace(struct replay *replay, struct drain_ring *ring, const struct perfdata_aux *aux)
{
    AUTO(perfdata_cursor_freep) struct perfdata_cursor *cursor = NULL;
    check(replay, perfdata_cursor_new(replay->reader, &cursor));
    struct perfdata_item item;
    while (perfdata_cursor_next(cursor, &item, NULL) > 0) {
        const struct perfdata_auxtrace *piece = &item.record->auxtrace;
        if (piece->header.type != PERFDATA_RECORD_AUXTRACE || piece->cpu != ring->cpu ||
            piece->tid != ring->tid)
            continue;
        char trace[TRACE_BYTES];
        assert(aux->size <= sizeof trace && aux->offset == ring->ring.control->aux_head);
        check(replay, perfdata_reader_read(replay->reader, item.payload.offset + aux->offset, trace,
                                           aux->size, &replay->reason));
        fake_write_trace(&ring->ring, trace, aux->size);
    }
}

static void replay_records(struct replay *replay)
{
    AUTO(perfdata_cursor_freep) struct perfdata_cursor *cursor = NULL;
    check(replay, perfdata_cursor_new(replay->reader, &cursor));
    struct perfdata_item item;
    while (perfdata_cursor_next(cursor, &item, NULL) > 0) {
        const union perfdata_record *record = item.record;
        if (record->header.type >= PERFDATA_RECORD_ATTR)
            continue;
        struct drain_ring *ring = ring_of(replay, &item.id);
        if (record->header.type == PERF_RECORD_AUX)
            write_trace(replay, ring, &record->aux);
        /* INPUT's sample ids have the layout that perfd asks for. */
        assert(item.event->attr.sample_type == replay->event.attr.sample_type);
        fake_write(&ring->ring, record, record->header.size);
        check(replay, drain_rings(&replay->drain, replay->writer, false));
    }
}

static void prepare(struct replay *replay, const char *devices, const char *name, struct buffer *metadata)
{
    AUTO(evlist_release) struct evlist list = {0};
    check(replay, evlist_parse_at(&list, devices, name, &replay->reason));
    if (list.events->unavailable)
        errx(EXIT_FAILURE, "%s", list.events->unavailable);
    static uint64_t id = 1;
    replay->event = (struct perfdata_event){list.events->pmus->attr, &id, 1, name};
    attrs_set_sampling(&replay->event.attr, &(struct sampling){0}, SAMPLING_TRACE);

    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/" CORESIGHT_PMU, devices);
    AUTO(cs_etm_info_release) struct cs_etm_info info = {0};
    struct coresight_request request = {folder, list.events->sink, &(struct cpulist){{3}}, replay->per_cpu};
    check(replay, coresight_prepare(&request, &replay->event.attr, &info, &replay->reason));
    cs_etm_info_add(metadata, &info);
}

int main(int argc, char **argv)
{
    assert(argc == 6);
    static struct replay replay;
    replay.per_cpu = strcmp(argv[3], "per-cpu") == 0;
    AUTO(buffer_release) struct buffer metadata = {0};
    prepare(&replay, argv[1], argv[2], &metadata);
    if (*argv[4]) {
        check(&replay, perfdata_reader_open(open(argv[4], O_RDONLY), &replay.reader, &replay.reason));
        const struct perfdata_event *event = perfdata_reader_events(replay.reader, &(size_t){0});
        replay.event.ids = event->ids;
        replay.event.n_ids = event->n_ids;
    }

    AUTO(perfdata_description_release) struct perfdata_description description = {&replay.event, 1};
    perfdata_add_string(&description.features[PERFDATA_FEATURE_ARCH], "aarch64");
    struct perfdata_output output = {open(argv[5], O_WRONLY | O_CREAT | O_TRUNC, 0600)};
    check(&replay, perfdata_writer_new(&output, &description, &replay.writer));
    check(&replay, perfdata_writer_add_buffer(replay.writer, &metadata));
    if (replay.reader)
        replay_records(&replay);
    check(&replay, perfdata_writer_finish(replay.writer));
    return EXIT_SUCCESS;
}
