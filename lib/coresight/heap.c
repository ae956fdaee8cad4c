#include "lib/coresight/heap.h"

#include "lib/base/basics.h"

int heap_push(struct heap *heap, struct heap_entry entry)
{
    if (array_reserve(&heap->entries, &heap->capacity, heap->count + 1, sizeof entry) < 0)
        return -ENOMEM;
    size_t at = heap->count++;
    for (; at > 0 && heap_precedes(&entry, &heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
    return 0;
}

void *heap_pop(struct heap *heap)
{
    struct heap_entry *entries = heap->entries, last = entries[--heap->count];
    void *first = entries[0].item;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && heap_precedes(&entries[child + 1], &entries[child]);
        if (!heap_precedes(&entries[child], &last))
            break;
        entries[at] = entries[child];
    }
    entries[at] = last;
    return first;
}
