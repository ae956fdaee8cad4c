#include "lib/record/totals.h"

#include "lib/base/basics.h"

/* Counts are laid out as members, time enabled, time running, then value, id and maybe lost for each. */
#define WORD_ENABLED 1
#define WORD_FIRST_VALUE 3

struct counts {
    struct counts *next;
    const struct group *group;
    uint64_t words[];
};

struct thread {
    struct counts *last;
    uint64_t exit_time, forget_in_round; /* 0 while it lives */
};

struct group {
    const struct perf_event_attr *attr;
    size_t n_words;
    uint64_t *sums;
};

/* The key's value, which starts as `size` zeros. NULL if out of memory. */
static void *find_or_add(struct map *map, const void *key, size_t key_size, size_t size)
{
    void *value = map_get(map, key, key_size);
    if (!value && (value = calloc(1, size)) && map_put(map, key, key_size, value) < 0)
        free(TAKE(value));
    return value;
}

static void free_counts(struct thread *thread)
{
    for (struct counts *counts = thread->last, *next; counts; counts = next) {
        next = counts->next;
        free(counts);
    }
}

static void free_thread(void *thread)
{
    free_counts(thread);
    free(thread);
}

static void free_group(void *value)
{
    free(((struct group *)value)->sums);
    free(value);
}

void totals_release(struct totals *totals)
{
    map_clear(&totals->groups, free_group);
    map_clear(&totals->threads, free_thread);
}

int totals_add_group(struct totals *totals, const struct perfdata_event *leader)
{
    for (size_t i = 0; i < leader->n_ids; i++) {
        struct group *group =
            find_or_add(&totals->groups, &leader->ids[i], sizeof leader->ids[i], sizeof *group);
        if (!group)
            return -ENOMEM;
        group->attr = &leader->attr;
    }
    return 0;
}

static uint64_t *last_counts(struct totals *totals, const struct group *group,
                             const struct perfdata_sample *sample)
{
    int32_t tid = sample->id.tid;
    struct thread *thread = find_or_add(&totals->threads, &tid, sizeof tid, sizeof *thread);
    if (!thread)
        return NULL;
    if (thread->forget_in_round && sample->id.time > thread->exit_time) {
        free_counts(thread); /* a new thread has its id */
        *thread = (struct thread){0};
    }
    struct counts *counts = thread->last;
    while (counts && counts->group != group)
        counts = counts->next;
    if (!counts && (counts = calloc(1, sizeof *counts + group->n_words * sizeof *counts->words))) {
        counts->group = group;
        counts->next = thread->last;
        thread->last = counts;
    }
    return counts ? counts->words : NULL;
}

static int rewrite_sample(struct totals *totals, struct group *group, const struct perfdata_sample *sample)
{
    uint64_t *words = (uint64_t *)sample->counts;
    size_t stride = group->attr->read_format & PERF_FORMAT_LOST ? 3 : 2;
    size_t n_words = WORD_FIRST_VALUE + words[0] * stride;
    if (!group->sums) {
        group->n_words = n_words;
        group->sums = calloc(n_words, sizeof *group->sums);
    }
    uint64_t *last = group->sums ? last_counts(totals, group, sample) : NULL;
    if (!last)
        return -ENOMEM;

    for (size_t i = WORD_ENABLED; i < MIN(n_words, group->n_words); i += i < WORD_FIRST_VALUE ? 1 : stride) {
        group->sums[i] += words[i] - MIN(last[i], words[i]);
        last[i] = words[i];
        words[i] = group->sums[i];
    }
    return 0;
}

int totals_rewrite(struct totals *totals, union perfdata_record *record)
{
    if (record->header.type == PERF_RECORD_EXIT) {
        /* Its last samples may be in a ring that this round has passed already. */
        struct thread *thread =
            find_or_add(&totals->threads, &record->task.tid, sizeof record->task.tid, sizeof *thread);
        if (!thread)
            return -ENOMEM;
        thread->exit_time = record->task.time;
        thread->forget_in_round = totals->round + 2;
    }
    if (record->header.type != PERF_RECORD_SAMPLE)
        return 0;

    struct group *group = map_get(&totals->groups, &record->number.value, sizeof record->number.value);
    struct perfdata_sample sample;
    if (!group || perfdata_parse_sample(group->attr, record, &sample) < 0)
        return 0;
    return rewrite_sample(totals, group, &sample);
}

void totals_end_round(struct totals *totals)
{
    totals->round++;
    for (struct map_entry *entry = totals->threads.head, *next; entry; entry = next) {
        next = map_next(entry);
        int32_t tid;
        memcpy(&tid, map_key(entry), sizeof tid);
        if (((struct thread *)map_value(entry))->forget_in_round == totals->round)
            free_thread(map_remove(&totals->threads, &tid, sizeof tid));
    }
}
