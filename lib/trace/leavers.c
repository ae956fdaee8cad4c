#include "lib/trace/leavers.h"

#include <string.h>

#include "lib/base/basics.h"

/* Notes pile up while no record comes, and then none can be meant by them. */
#define NOTES_MAX 65536

void leavers_release(struct leavers *leavers)
{
    free(leavers->notes);
    map_clear(&leavers->absent, free);
    *leavers = (struct leavers){0};
}

/* Without memory, the thread is shown until the kernel's lists are right. */
static void set_absent(struct leavers *leavers, int32_t tid, const uint64_t *left_ns)
{
    uint64_t *copy = left_ns ? malloc(sizeof *copy) : NULL;
    if (copy)
        *copy = *left_ns;
    free(map_remove(&leavers->absent, &tid, sizeof tid));
    if (copy && map_put(&leavers->absent, &tid, sizeof tid, copy) < 0)
        free(copy);
}

static void apply(struct leavers *leavers, const struct leaver_note *note)
{
    if (note->kind != LEAVER_SETTLED) {
        set_absent(leavers, note->tid, note->kind == LEAVER_OUTSIDE ? &note->time_ns : NULL);
        return;
    }
    for (struct map_entry *entry = leavers->absent.head, *next; entry; entry = next) {
        next = map_next(entry);
        if (*(const uint64_t *)map_value(entry) < note->since_ns)
            free(map_remove(&leavers->absent, map_key(entry), sizeof note->tid));
    }
}

int leavers_add(struct leavers *leavers, const struct leaver_note *note)
{
    if (leavers->n_notes - leavers->next == NOTES_MAX)
        apply(leavers, &leavers->notes[leavers->next++]);
    if (leavers->next > leavers->n_notes / 2) {
        leavers->n_notes -= leavers->next;
        memmove(leavers->notes, leavers->notes + leavers->next, leavers->n_notes * sizeof *note);
        leavers->next = 0;
    }
    int r = array_reserve(&leavers->notes, &leavers->capacity, leavers->n_notes + 1, sizeof *note);
    if (r == 0)
        leavers->notes[leavers->n_notes++] = *note;
    return r;
}

static const uint64_t *find(struct leavers *leavers, int32_t tid, uint64_t time_ns)
{
    while (leavers->next < leavers->n_notes && leavers->notes[leavers->next].time_ns <= time_ns)
        apply(leavers, &leavers->notes[leavers->next++]);
    return leavers->absent.head ? map_get(&leavers->absent, &tid, sizeof tid) : NULL;
}

bool leavers_hide(struct leavers *leavers, int32_t tid, uint64_t time_ns)
{
    return find(leavers, tid, time_ns);
}

void leavers_fork(struct leavers *leavers, int32_t parent, int32_t child, uint64_t time_ns)
{
    set_absent(leavers, child, find(leavers, parent, time_ns));
}
