/* The kernel's side of a ring, in ordinary memory. */
#pragma once

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/perfdata/ring.h"

static inline void *fake_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(pages != MAP_FAILED);
    return pages;
}

/* ring_unmap() frees it. The sizes may be less than a page. */
static inline struct ring fake_ring(size_t size, size_t aux_size)
{
    char *start = fake_pages((size_t)getpagesize() + size);
    return (struct ring){(void *)start, start + getpagesize(), aux_size ? fake_pages(aux_size) : NULL, size,
                         aux_size};
}

static inline void fake_copy(char *area, size_t capacity, uint64_t position, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        memcpy(&area[(position + i) % capacity], (const char *)bytes + i, 1);
}

static inline size_t fake_room(const struct ring *ring)
{
    return ring->size - (ring->control->data_head - ring->control->data_tail);
}

static inline size_t fake_trace_room(const struct ring *ring)
{
    return ring->aux_size - (ring->control->aux_head - ring->control->aux_tail);
}

static inline void fake_write(struct ring *ring, const void *record, size_t size)
{
    assert(size <= fake_room(ring));
    fake_copy(ring->data, ring->size, ring->control->data_head, record, size);
    ring->control->data_head += size;
}

static inline void fake_write_backward(struct ring *ring, const void *record, size_t size)
{
    ring->control->data_head -= size;
    fake_copy(ring->data, ring->size, ring->control->data_head, record, size);
}

/* Like hardware, it does not look whether there is room. */
static inline void fake_write_trace(struct ring *ring, const void *trace, size_t size)
{
    fake_copy(ring->aux, ring->aux_size, ring->control->aux_head, trace, size);
    ring->control->aux_head += size;
}
