#include "lib/coresight/space.h"

int space_add(struct space *space, const struct code_mapping *mapping)
{
    if (mapping->start == mapping->end)
        return 0;
    if (array_reserve(&space->mappings, &space->capacity, space->count + 1, sizeof *mapping) < 0)
        return -ENOMEM;
    space->mappings[space->count] = *mapping;
    space->mappings[space->count].reach = space->count;
    space->count++;
    return 0;
}

void space_inherit(struct space *space, const struct space *parent, uint64_t stamp)
{
    /* A parent that has mapped nothing is skipped, so that lookups do not slow down with each generation. */
    bool bare = parent && parent->count == 0;
    space->parent = bare ? parent->parent : parent;
    space->forked = bare ? parent->forked : stamp;
}

/* Until the sort, `reach` holds the order of arrival. */
static int compare_mappings(const void *left, const void *right)
{
    const struct code_mapping *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return (a->since != b->since ? a->since < b->since : a->reach <= b->reach) ? -1 : 1;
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

/* How many of the first `count` mappings come no later than such a one. */
static size_t count_up_to(const struct space *space, size_t count, uint64_t start, uint64_t end,
                          uint64_t since)
{
    struct code_mapping key = {start, end, .since = since, .reach = UINT64_MAX};
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (compare_mappings(&space->mappings[middle], &key) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* A library that is loaded again and again has one range, so each turn takes all the mappings of a range. */
static struct neighbours find_own(const struct space *space, uint64_t address, uint64_t stamp)
{
    const struct code_mapping *all = space->mappings;
    struct neighbours found = {0};
    size_t high = count_up_to(space, space->count, address, UINT64_MAX, UINT64_MAX);
    for (size_t low; high > 0 && all[high - 1].reach > address; high = low) {
        uint64_t start = all[high - 1].start, end = all[high - 1].end;
        low = high - 1;
        if (low > 0 && all[low - 1].start == start && all[low - 1].end == end)
            low = count_up_to(space, low, start, end - 1, UINT64_MAX);
        if (end <= address)
            continue;
        size_t next = count_up_to(space, high, start, end, stamp);
        if (next > low && (!found.past || all[next - 1].since > found.past->since))
            found.past = &all[next - 1];
        if (next < high && (!found.future || all[next].since < found.future->since))
            found.future = &all[next];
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
