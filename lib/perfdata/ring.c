#include "lib/perfdata/ring.h"

#include <sys/mman.h>

#include "lib/base/basics.h"

int ring_map(struct ring *ring, int fd, size_t size, bool overwrite)
{
    /* The kernel waits for the reader only if the mapping is writable. */
    size_t page = (size_t)getpagesize();
    void *start = mmap(NULL, page + size, overwrite ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return negative_errno();
    *ring = (struct ring){.control = start, .data = (char *)start + page, .size = size};
    return 0;
}

int ring_map_aux(struct ring *ring, int fd, size_t size)
{
    ring->control->aux_offset = (size_t)getpagesize() + ring->size;
    ring->control->aux_size = size;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)ring->control->aux_offset);
    if (start == MAP_FAILED)
        return negative_errno();
    ring->aux = start;
    ring->aux_size = size;
    return 0;
}

void ring_unmap(struct ring *ring)
{
    if (ring->aux)
        munmap(ring->aux, ring->aux_size);
    if (ring->control)
        munmap(ring->control, (size_t)getpagesize() + ring->size);
    *ring = (struct ring){0};
}

static struct ring_span span_of(char *bytes, size_t capacity, uint64_t start, size_t size)
{
    size_t offset = start & (capacity - 1), first = MIN(size, capacity - offset);
    return (struct ring_span){start, size, {{bytes + offset, first}, {bytes, size - first}}};
}

struct ring_span ring_unread(const struct ring *ring)
{
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE),
             tail = ring->control->data_tail;
    return span_of(ring->data, ring->size, tail, head - tail);
}

void ring_consume(struct ring *ring, const struct ring_span *span)
{
    __atomic_store_n(&ring->control->data_tail, span->start + span->size, __ATOMIC_RELEASE);
}

struct ring_span ring_latest(const struct ring *ring, uint64_t since)
{
    /* The head counts down from 0. The oldest record may have lost its end to the newest. */
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    size_t limit = MIN(since - head, ring->size), size = 0;
    while (size < limit) {
        const struct perf_event_header *header = (void *)(ring->data + ((head + size) & (ring->size - 1)));
        if (header->size == 0 || header->size > limit - size)
            break;
        size += header->size;
    }
    return span_of(ring->data, ring->size, head, size);
}

const union perfdata_record *ring_span_next(const struct ring_span *span, size_t *at, void *scratch)
{
    size_t first = span->parts[0].iov_len, offset = *at;
    if (offset >= span->size)
        return NULL;
    const char *bytes = offset < first ? (char *)span->parts[0].iov_base + offset
                                       : (char *)span->parts[1].iov_base + (offset - first);
    const union perfdata_record *record = (const void *)bytes;
    size_t size = record->header.size;
    if (size == 0 || size > span->size - offset)
        return NULL;
    *at += size;
    if (offset >= first || offset + size <= first)
        return record;
    memcpy(mempcpy(scratch, bytes, first - offset), span->parts[1].iov_base, offset + size - first);
    return scratch;
}

struct ring_span ring_aux_unread(const struct ring *ring, uint64_t *lost)
{
    uint64_t head = __atomic_load_n(&ring->control->aux_head, __ATOMIC_ACQUIRE);
    uint64_t unread = head - ring->control->aux_tail;
    size_t size = MIN(unread, ring->aux_size);
    *lost += unread - size;
    return span_of(ring->aux, ring->aux_size, head - size, size);
}

void ring_aux_consume(struct ring *ring, const struct ring_span *span)
{
    __atomic_store_n(&ring->control->aux_tail, span->start + span->size, __ATOMIC_RELEASE);
}
