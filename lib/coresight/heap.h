/* A priority queue of pointers. The lowest key comes first, and among equal keys the lowest rank. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_entry {
    uint64_t key, rank;
    void *item;
};

/* Zeroed is empty. entries[0] is the first. The owner frees `entries`. */
struct heap {
    struct heap_entry *entries;
    size_t count, capacity;
};

static inline bool heap_precedes(const struct heap_entry *one, const struct heap_entry *other)
{
    return one->key != other->key ? one->key < other->key : one->rank < other->rank;
}

int heap_push(struct heap *heap, struct heap_entry entry);
void *heap_pop(struct heap *heap);
