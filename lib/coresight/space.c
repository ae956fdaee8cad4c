#include "lib/coresight/space.h"

int space_add(struct space *space, const struct code_mapping *mapping)
{
    if (array_reserve(&space->mappings, &space->capacity, space->count + 1, sizeof *mapping) < 0)
        return -ENOMEM;
    space->mappings[space->count] = *mapping;
    space->mappings[space->count].reach = space->count;
    space->count++;
    return 0;
}

/* Until the sort, `reach` holds the order of arrival. */
static int compare_mappings(const void *left, const void *right)
{
    const struct code_mapping *a = left, *b = right;
    return a->start != b->start ? (a->start < b->start ? -1 : 1) : a->reach < b->reach ? -1 : 1;
}

void space_sort(struct space *space)
{
    if (space->count > 1)
        qsort(space->mappings, space->count, sizeof *space->mappings, compare_mappings);
    for (size_t i = 0; i < space->count; i++)
        space->mappings[i].reach = MAX(space->mappings[i].end, i ? space->mappings[i - 1].reach : 0);
}

struct neighbours {
    const struct code_mapping *past, *future;
};

static struct neighbours find_own(const struct space *space, uint64_t address, uint64_t stamp)
{
    size_t low = 0;
    for (size_t high = space->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (space->mappings[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    struct neighbours found = {0};
    while (low-- > 0 && space->mappings[low].reach > address) {
        const struct code_mapping *mapping = &space->mappings[low];
        if (mapping->end <= address)
            continue;
        if (mapping->since <= stamp && (!found.past || mapping->since > found.past->since))
            found.past = mapping;
        if (mapping->since > stamp && (!found.future || mapping->since < found.future->since))
            found.future = mapping;
    }
    return found;
}

struct space_answer space_find(const struct space *space, uint64_t address, uint64_t stamp)
{
    struct neighbours own = find_own(space, address, stamp);
    struct space_answer answer = {own.past, own.past ? own.past->since : 0,
                                  own.future ? own.future->since : UINT64_MAX};
    for (; !answer.mapping && space->parent; space = space->parent)
        answer.mapping = find_own(space->parent, address, space->forked).past;
    answer.mapping = answer.mapping ?: own.future;
    return answer;
}
