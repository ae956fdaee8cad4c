/* The buffers that the kernel fills for a perf event. One thread at a time may read a ring. */
#pragma once

#include <sys/uio.h>

#include "lib/perfdata/records.h"

/* Zeroed is unmapped. */
struct ring {
    struct perf_event_mmap_page *control;
    char *data, *aux;
    size_t size, aux_size; /* powers of two */
};

/* `size` is a power of two, of a page or more. `overwrite` is for events with attr.write_backward. */
int ring_map(struct ring *ring, int fd, size_t size, bool overwrite);
int ring_map_aux(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

/* A stretch of a ring, from position `start` on. The second part is empty unless it wraps around. */
struct ring_span {
    uint64_t start;
    size_t size;
    struct iovec parts[2];
};

/* The whole records that are unread. They stay in place until ring_consume(). */
struct ring_span ring_unread(const struct ring *ring);
void ring_consume(struct ring *ring, const struct ring_span *span);

/* The whole records of an overwritten ring, newest first, that came after the span which began at `since`.
 * Pass 0 for all. Pause the ring meanwhile. */
struct ring_span ring_latest(const struct ring *ring, uint64_t since);

/*
 * Steps through a span: returns the record at `*at`, which starts as 0, or NULL at the end. A record that
 * wraps around is put together in `scratch`, which is aligned and has PERFDATA_RECORD_MAX bytes.
 */
const union perfdata_record *ring_span_next(const struct ring_span *span, size_t *at, void *scratch);

/* The unread trace. If the hardware overran the reader, it is the newest bufferful, and `*lost` grows. */
struct ring_span ring_aux_unread(const struct ring *ring, uint64_t *lost);
void ring_aux_consume(struct ring *ring, const struct ring_span *span);
