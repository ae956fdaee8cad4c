/*
 * Threads that have left a traced cgroup, and their children. The kernel records them until its lists are put
 * right, so their records are hidden by time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/map.h"

struct leaver_note {
    enum {
        LEAVER_OUTSIDE,
        LEAVER_INSIDE,
        LEAVER_SETTLED, /* the kernel's lists have all the moves before `since_ns` */
    } kind;
    int32_t tid;
    uint64_t time_ns, since_ns;
};

/* Zeroed is empty. */
struct leavers {
    struct leaver_note *notes; /* those from `next` on lie ahead of the records */
    size_t next, n_notes, capacity;
    struct map absent; /* by tid, when it left */
};

void leavers_release(struct leavers *leavers);

/* In the order of time, and before the records of that time. Past a limit, the oldest take effect early. */
int leavers_add(struct leavers *leavers, const struct leaver_note *note);

/* These two take the records in order. */
bool leavers_hide(struct leavers *leavers, int32_t tid, uint64_t time_ns);
void leavers_fork(struct leavers *leavers, int32_t parent, int32_t child, uint64_t time_ns);
