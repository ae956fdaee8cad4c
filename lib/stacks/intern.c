#include "lib/stacks/intern.h"

#include "lib/base/basics.h"

#define FIRST_SLOT_COUNT 16

void intern_release(struct intern *intern)
{
    buffer_release(&intern->keys);
    free(intern->ends);
    free(intern->slots);
    *intern = (struct intern){0};
}

static uint64_t mix(uint64_t value)
{
    unsigned __int128 product = (unsigned __int128)value * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Workloads choose their symbols' names, so the table's address seeds the hash. */
static size_t first_slot(const struct intern *intern, const char *key, size_t size)
{
    uint64_t hash = mix((uintptr_t)intern->slots + size), word;
    for (; size >= sizeof word; key += sizeof word, size -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = mix(hash ^ word);
    }
    for (word = 0; size > 0;)
        word = word << 8 | (unsigned char)key[--size];
    return mix(hash ^ word) & (intern->slot_count - 1);
}

static uint32_t *find_slot(const struct intern *intern, const void *key, size_t size)
{
    for (size_t i = first_slot(intern, key, size);; i = (i + 1) & (intern->slot_count - 1)) {
        uint32_t *slot = &intern->slots[i];
        if (!*slot ||
            (intern_size(intern, *slot - 1) == size && memcmp(intern_key(intern, *slot - 1), key, size) == 0))
            return slot;
    }
}

static int grow_slots(struct intern *intern)
{
    size_t slot_count = MAX(FIRST_SLOT_COUNT, intern->slot_count * 2);
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    free(intern->slots);
    intern->slots = slots;
    intern->slot_count = slot_count;
    for (size_t id = 0; id < intern->count; id++)
        *find_slot(intern, intern_key(intern, id), intern_size(intern, id)) = id + 1;
    return 0;
}

int intern_add(struct intern *intern, const void *key, size_t size)
{
    if (intern->count * 2 >= intern->slot_count && grow_slots(intern) < 0)
        return -ENOMEM;
    uint32_t *slot = find_slot(intern, key, size);
    if (*slot)
        return (int)*slot - 1;

    size_t padded = (size + 4) & ~(size_t)3;
    char *room = intern->keys.size + padded <= INT32_MAX ? buffer_reserve(&intern->keys, padded) : NULL;
    if (!room || array_reserve(&intern->ends, &intern->capacity, intern->count + 1, sizeof *intern->ends) < 0)
        return -ENOMEM;
    memset(mempcpy(room, key, size), 0, padded - size);
    intern->ends[intern->count] = intern->keys.size + size;
    intern->keys.size += padded;
    *slot = ++intern->count;
    return (int)*slot - 1;
}

size_t intern_bytes(const struct intern *intern)
{
    return intern->keys.capacity + (intern->capacity + intern->slot_count) * sizeof(uint32_t);
}
