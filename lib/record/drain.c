#include "lib/record/drain.h"

#include <sys/ioctl.h>

void drain_release(struct drain *drain)
{
    for (size_t i = 0; i < drain->n_rings; i++)
        ring_unmap(&drain->rings[i].ring);
    free(drain->rings);
    totals_release(&drain->totals);
    buffer_release(&drain->copy);
    buffer_release(&drain->scratch);
    buffer_release(&drain->rewritten);
    *drain = (struct drain){0};
}

void drain_add_clock(const struct drain *drain, struct buffer *out)
{
    const volatile struct perf_event_mmap_page *page = drain->rings[0].ring.control;
    struct perfdata_time_conversion record;
    uint32_t sequence;
    do {
        sequence = page->lock;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        record = (struct perfdata_time_conversion){
            {PERFDATA_RECORD_TIME_CONVERSION},
            page->time_shift,
            page->time_mult,
            page->time_zero,
            page->time_cycles,
            page->time_mask,
            page->cap_user_time_zero,
            page->cap_user_time_short,
        };
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
    } while (page->lock != sequence);
    if (record.has_zero)
        perfdata_add_record(out, &record, sizeof record, NULL, NULL, NULL);
}

static int note_written(struct drain *drain, const union perfdata_record *record)
{
    switch (record->header.type) {
    case PERF_RECORD_SAMPLE:
        drain->tally.samples++;
        return 0;
    case PERF_RECORD_LOST:
        drain->tally.lost += record->lost.lost;
        return 0;
    case PERF_RECORD_LOST_SAMPLES:
        drain->tally.lost += record->number.value;
        return 0;
    case PERF_RECORD_THROTTLE:
        drain->tally.throttles++;
        return 0;
    case PERF_RECORD_AUX:
        drain->tally.trace_gaps +=
            (record->aux.flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)) != 0;
        return 0;
    case PERF_RECORD_FORK:
    case PERF_RECORD_COMM:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_KSYMBOL:
        if (drain->echo)
            buffer_add(drain->echo, record, record->header.size);
        if (drain->pids && record->header.type == PERF_RECORD_FORK)
            return map_put(drain->pids, &record->task.pid, sizeof record->task.pid, NULL);
        return 0;
    default:
        return 0;
    }
}

static struct ring_span flat_span(char *records, size_t size)
{
    return (struct ring_span){.size = size, .parts = {{records, size}}};
}

/* Replaces the span by a copy that has been through add_mapping(). Most have no mapping, and stay in place.
 */
static int rewrite_mappings(struct drain *drain, struct ring_span *span)
{
    if (!drain->add_mapping)
        return 0;
    const union perfdata_record *record;
    size_t at = 0;
    while ((record = ring_span_next(span, &at, drain->scratch.data)) &&
           record->header.type != PERF_RECORD_MMAP2)
        continue;
    if (!record)
        return 0;

    struct buffer *out = &drain->rewritten;
    out->size = 0;
    size_t first_end = at;
    for (at = 0; (record = ring_span_next(span, &at, drain->scratch.data));) {
        if (record->header.type == PERF_RECORD_MMAP2)
            drain->add_mapping(drain->context, record, at == first_end, out);
        else
            buffer_add(out, record, record->header.size);
    }
    *span = flat_span(out->data, out->size);
    return out->failed ? -ENOMEM : 0;
}

int drain_add_existing(struct drain *drain, struct perfdata_writer *writer, const struct buffer *records)
{
    struct ring_span span = flat_span(records->data, records->size);
    int r = records->failed ? -ENOMEM : rewrite_mappings(drain, &span);
    return r ?: perfdata_writer_add(writer, span.parts, 1);
}

/* When the disk cannot take a whole span, it still gets the records that fit. */
static int write_span(struct drain *drain, struct perfdata_writer *writer, struct ring_span span)
{
    int r = rewrite_mappings(drain, &span) ?: perfdata_writer_add(writer, span.parts, ARRAY_SIZE(span.parts));
    bool one_by_one = r == -ENOSPC || r == -EDQUOT || r == -EFBIG;
    if (one_by_one)
        r = 0;
    drain->round_is_open |= span.size > 0;

    const union perfdata_record *record;
    for (size_t at = 0; r == 0 && (record = ring_span_next(&span, &at, drain->scratch.data));) {
        if (one_by_one)
            r = perfdata_writer_add(writer, &(struct iovec){(void *)record, record->header.size}, 1);
        if (r == 0)
            r = note_written(drain, record);
    }
    return r;
}

static int write_copy(struct drain *drain, struct perfdata_writer *writer, char *records, size_t size)
{
    for (size_t at = 0; at < size && map_size(&drain->totals.groups) > 0;) {
        union perfdata_record *record = (void *)(records + at);
        if (totals_rewrite(&drain->totals, record) < 0)
            return -ENOMEM;
        at += record->header.size;
    }
    return write_span(drain, writer, flat_span(records, size));
}

int drain_add_records(struct drain *drain, struct perfdata_writer *writer, const struct buffer *records)
{
    return records->failed ? -ENOMEM : write_copy(drain, writer, records->data, records->size);
}

static int write_trace(struct drain *drain, struct perfdata_writer *writer, struct drain_ring *source)
{
    struct ring_span span = ring_aux_unread(&source->ring, &drain->tally.lost_trace_bytes);
    if (span.size == 0)
        return 0;
    struct perfdata_auxtrace record = {.offset = span.start,
                                       .reference = drain->tally.trace_bytes + 1,
                                       .index = source - drain->rings,
                                       .tid = source->tid,
                                       .cpu = source->cpu};
    int r = perfdata_writer_add_trace(writer, record, span.parts, ARRAY_SIZE(span.parts));
    if (r < 0)
        return r;
    ring_aux_consume(&source->ring, &span);
    drain->tally.trace_bytes += span.size;
    return 0;
}

static int drain_forward(struct drain *drain, struct perfdata_writer *writer, struct drain_ring *source)
{
    /* In this order, no AUX record reaches the file before its trace. */
    struct ring_span span = ring_unread(&source->ring);
    int r = source->ring.aux ? write_trace(drain, writer, source) : 0;
    if (r < 0 || span.size == 0)
        return r;

    if (map_size(&drain->totals.groups) == 0) {
        r = write_span(drain, writer, span);
        ring_consume(&source->ring, &span);
        return r;
    }
    char *copy = buffer_reserve(&drain->copy, span.size);
    if (!copy)
        return -ENOMEM;
    memcpy(mempcpy(copy, span.parts[0].iov_base, span.parts[0].iov_len), span.parts[1].iov_base,
           span.parts[1].iov_len);
    ring_consume(&source->ring, &span);
    return write_copy(drain, writer, copy, span.size);
}

/* Copies the records so that they end at `end`, oldest first, and returns their start. */
static char *copy_reversed(struct drain *drain, const struct ring_span *span, size_t ring_size, char *end)
{
    char *start = end;
    size_t largest = 0;
    const union perfdata_record *record;
    for (size_t at = 0; (record = ring_span_next(span, &at, drain->scratch.data));) {
        /* A record that was under way when the ring paused may be overwriting the oldest ones. */
        largest = MAX(largest, record->header.size);
        if (start < end && at + largest > ring_size)
            break;
        start = memcpy(start - record->header.size, record, record->header.size);
    }
    return start;
}

static int drain_overwritten(struct drain *drain, struct perfdata_writer *writer, struct drain_ring *source)
{
    char *copy = buffer_reserve(&drain->copy, source->ring.size);
    if (!copy)
        return -ENOMEM;
    char *end = copy + source->ring.size;

    ioctl(source->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
    struct ring_span span = ring_latest(&source->ring, source->since);
    char *start = copy_reversed(drain, &span, source->ring.size, end);
    ioctl(source->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
    source->since = span.start;
    return write_copy(drain, writer, start, (size_t)(end - start));
}

int drain_rings(struct drain *drain, struct perfdata_writer *writer, bool snapshot)
{
    if (!buffer_reserve(&drain->scratch, PERFDATA_RECORD_MAX))
        return -ENOMEM;

    /* Snapshots come first, so that the mappings which their samples need are written too. */
    int r = 0;
    bool holds_older = false;
    for (size_t i = 0; r == 0 && i < drain->n_rings; i++) {
        holds_older |= drain->rings[i].overwrite && !snapshot;
        if (drain->rings[i].overwrite && snapshot)
            r = drain_overwritten(drain, writer, &drain->rings[i]);
    }
    for (size_t i = 0; r == 0 && i < drain->n_rings; i++)
        if (!drain->rings[i].overwrite)
            r = drain_forward(drain, writer, &drain->rings[i]);
    if (r < 0 || holds_older || !drain->round_is_open)
        return r;

    /* This lets readers sort and deliver the round before. */
    drain->round_is_open = false;
    totals_end_round(&drain->totals);
    struct perf_event_header end = {.type = PERFDATA_RECORD_FINISHED_ROUND, .size = sizeof end};
    return perfdata_writer_add(writer, &(struct iovec){&end, sizeof end}, 1);
}
