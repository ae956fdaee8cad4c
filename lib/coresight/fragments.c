#include "lib/coresight/fragments.h"

#include "lib/coresight/heap.h"
#include "lib/coresight/source.h"

#define SMALLEST_TRACE 16 /* less than this cannot hold a synchronisation and an address */

struct coverage {
    uint64_t position; /* the bytes before it are in some fragment */
    bool reported, formatted;
    int32_t starter; /* the thread that ran when tracing last started */
    bool mixed;      /* another has run since, so an AUX record names just one of several */
};

struct fragments {
    const struct recording *recording;
    struct perfdata_cursor *cursor; /* NULL after the last record */
    struct coverage *streams;
    uint64_t latest, latest_aux, count;
    struct heap waiting;    /* until no record to come can precede them */
    struct fragment *ready; /* one stretch of trace, once for each unit that wrote to it */
    struct source source;
};

struct fragments *fragments_new(const struct recording *recording)
{
    AUTO(fragments_freep) struct fragments *fragments = calloc(1, sizeof *fragments);
    if (!fragments || perfdata_cursor_new(recording->reader, &fragments->cursor) < 0 ||
        !(fragments->streams = calloc(recording->n_streams + 1, sizeof *fragments->streams)))
        return NULL;
    fragments->recording = recording;
    for (size_t i = 0; i < recording->n_streams; i++)
        fragments->streams[i] =
            (struct coverage){.position = recording->streams[i].pieces->start,
                              .formatted = recording->units->registers->kind != CS_ETM_ETE};
    return TAKE(fragments);
}

void fragments_free(struct fragments *fragments)
{
    if (!fragments)
        return;
    while (fragments->ready) {
        AUTO(freep) struct fragment *first = fragments->ready;
        fragments->ready = first->next;
    }
    while (fragments->waiting.count)
        free(heap_pop(&fragments->waiting));
    free(fragments->waiting.entries);
    free(fragments->streams);
    perfdata_cursor_free(fragments->cursor);
    free(fragments);
}

static int hold(struct fragments *fragments, const struct fragment *fragment)
{
    struct fragment *copy = malloc(sizeof *copy);
    if (!copy ||
        heap_push(&fragments->waiting, (struct heap_entry){fragment->stamp, fragments->count++, copy})) {
        free(copy);
        return -ENOMEM;
    }
    *copy = *fragment;
    return 0;
}

/* Trace up to `end` whose AUX records were lost, or never written. */
static int hold_unreported(struct fragments *fragments, const struct stream *stream, uint64_t end,
                           uint64_t stamp)
{
    const struct coverage *coverage = &fragments->streams[stream - fragments->recording->streams];
    if (end < coverage->position + SMALLEST_TRACE)
        return 0;
    return hold(fragments, &(struct fragment){stream, coverage->position, end,
                                              recording_unit(fragments->recording, stream->cpu), stream->tid,
                                              stream->tid, .stamp = stamp, .formatted = coverage->formatted,
                                              .unreported = true});
}

static int hold_reported(struct fragments *fragments, const struct perfdata_item *item, uint64_t stamp)
{
    const struct recording *recording = fragments->recording;
    const struct perfdata_aux *aux = &item->record->aux;
    uint64_t offset = MIN(aux->offset, INT64_MAX), size = MIN(aux->size, INT64_MAX / 2);
    bool snapshot = aux->flags & PERF_AUX_FLAG_OVERWRITE; /* whose offset is its end */
    bool cut = aux->flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL | PERF_AUX_FLAG_COLLISION);
    struct fragment fragment = {
        .stream = recording_stream(recording, item->id.cpu, item->id.tid),
        .start = snapshot ? offset - MIN(offset, size) : offset,
        .end = snapshot ? offset : offset + size,
        .unit = recording_unit(recording, item->id.cpu),
        .pid = item->id.pid,
        .tid = item->id.tid,
        .stamp = stamp,
        .time_ns = item->id.time,
        .formatted = !(aux->flags & CS_ETM_AUX_UNFORMATTED),
        .before = snapshot ? GAP_OVERWRITTEN : GAP_NONE,
        .after = cut ? GAP_TRUNCATED : GAP_NONE,
    };
    if (fragment.stream && size) {
        struct coverage *coverage = &fragments->streams[fragment.stream - recording->streams];
        coverage->formatted = fragment.formatted;
        if (coverage->mixed)
            fragment.pid = fragment.tid = -1;
        int r = hold_unreported(fragments, fragment.stream, fragment.start, stamp);
        if (r < 0)
            return r;
        if (coverage->reported)
            fragment.start = MIN(MAX(fragment.start, coverage->position), fragment.end);
        coverage->position = MAX(coverage->position, fragment.end);
        coverage->reported = true;
    }
    return fragment.start < fragment.end || cut ? hold(fragments, &fragment) : 0;
}

static void note_thread(struct fragments *fragments, const struct perfdata_item *item)
{
    const struct stream *stream = recording_stream(fragments->recording, item->id.cpu, item->id.tid);
    if (!stream || stream->cpu < 0)
        return;
    struct coverage *coverage = &fragments->streams[stream - fragments->recording->streams];
    bool start = item->record->header.type == PERF_RECORD_ITRACE_START;
    coverage->mixed = !start && (coverage->mixed || item->id.tid != coverage->starter);
    coverage->starter = start ? item->id.tid : coverage->starter;
}

static int read_record(struct fragments *fragments, struct reason *reason)
{
    const struct recording *recording = fragments->recording;
    struct perfdata_item item;
    int r = perfdata_cursor_next(fragments->cursor, &item, reason);
    if (r > 0 && item.offset < recording->end) {
        uint64_t stamp = recording_stamp(&item, &fragments->latest);
        uint32_t type = item.record->header.type;
        if (type == PERF_RECORD_ITRACE_START || type == PERF_RECORD_SWITCH ||
            type == PERF_RECORD_SWITCH_CPU_WIDE)
            note_thread(fragments, &item);
        if (type != PERF_RECORD_AUX)
            return 0;
        fragments->latest_aux = MAX(fragments->latest_aux, stamp);
        return hold_reported(fragments, &item, stamp);
    }
    if (r < 0 && r != recording->damage)
        return r;

    perfdata_cursor_free(TAKE(fragments->cursor));
    r = 0;
    for (const struct stream *at = recording->streams;
         r == 0 && at < recording->streams + recording->n_streams; at++)
        r = hold_unreported(fragments, at, at->pieces[at->n_pieces - 1].end, fragments->latest);
    return r;
}

/* A CPU's buffer says nothing about the thread of another CPU that shares its sink. */
static void assign(struct fragment *fragment, const struct unit *unit)
{
    if (fragment->unit && fragment->unit != unit && fragment->stream->cpu >= 0)
        fragment->pid = fragment->tid = -1;
    fragment->unit = unit;
}

/*
 * Frames name their unit. Other trace is from the AUX record's CPU, or from queue 0 if the record has none.
 */
static int split(struct fragments *fragments, struct reason *reason)
{
    const struct recording *recording = fragments->recording;
    struct fragment *first = fragments->ready, *last = NULL, whole = *first;
    struct trace_ids ids = {0};
    int r = whole.formatted ? source_scan(&fragments->source, recording, &whole, &ids, reason) : 0;
    if (r < 0)
        return r;
    for (size_t i = 0; i < ids.count; i++) {
        const struct unit *unit = recording_source(recording, ids.ids[i], whole.unit);
        if (!unit)
            continue;
        struct fragment *fragment = last ? (last->next = malloc(sizeof *fragment)) : first;
        if (!fragment)
            return -ENOMEM;
        *fragment = whole;
        fragment->shared = last;
        assign(last = fragment, unit);
    }
    if (!last && ids.count && !whole.unreported)
        first->before = GAP_DAMAGED;
    first->unit = first->unit ?: recording->units;
    return 0;
}

int fragments_next(struct fragments *fragments, struct fragment **fragment, struct reason *reason)
{
    struct heap *waiting = &fragments->waiting;
    while (!fragments->ready) {
        bool due = waiting->count && (!fragments->cursor || (waiting->entries->key <= fragments->latest_aux &&
                                                             fragments->latest_aux - waiting->entries->key >=
                                                                 fragments->recording->lateness));
        if (!due && !fragments->cursor)
            return 0;
        if (due)
            fragments->ready = heap_pop(waiting);
        int r = due ? split(fragments, reason) : read_record(fragments, reason);
        if (r < 0)
            return r;
    }
    *fragment = fragments->ready;
    fragments->ready = TAKE(fragments->ready->next);
    (*fragment)->number = fragments->count++;
    return 1;
}
