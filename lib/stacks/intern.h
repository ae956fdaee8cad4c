/*
 * Numbers byte strings in the order of their arrival. Far smaller than a map: about 12 bytes beside each key.
 */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

/* Zeroed is empty. */
struct intern {
    struct buffer keys; /* each is aligned for a uint32_t and followed by a NUL */
    uint32_t *ends;
    size_t count, capacity;
    uint32_t *slots; /* open addressing; a key's number plus one */
    size_t slot_count;
};

void intern_release(struct intern *intern);

/* The key's number, or -ENOMEM. */
int intern_add(struct intern *intern, const void *key, size_t size);

size_t intern_bytes(const struct intern *intern);

static inline size_t intern_start(const struct intern *intern, size_t id)
{
    return id ? (intern->ends[id - 1] + 4) & ~3U : 0;
}

/* Valid until the next intern_add(). */
static inline const void *intern_key(const struct intern *intern, size_t id)
{
    return intern->keys.data + intern_start(intern, id);
}

static inline size_t intern_size(const struct intern *intern, size_t id)
{
    return intern->ends[id] - intern_start(intern, id);
}
