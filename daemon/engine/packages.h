/*
 * Package-wide events belong to no task, so user space reads them. Their fds wait in the store, where they
 * count on until the next process adopts them.
 */
#pragma once

#include "daemon/engine/plan.h"

struct package_event {
    int fd;
    const struct planned *planned; /* NULL for one that was adopted */
    unsigned seat;
    struct reading last, scaled_until;
};

/* Zeroed is empty. The fds of one event follow each other, and stay the caller's. */
struct packages {
    struct package_event *events;
    size_t n_events, capacity;
};

int packages_add(struct packages *packages, int fd, const struct planned *planned);
void packages_release(struct packages *packages);

/* For a worker: hands the fds to the store, beside those of the set that is counting. */
void packages_keep(const struct packages *packages, const struct ledger *ledger,
                   const struct engine_store *store);

/* Begins to count, in place of that set. The plan has taken its seats. */
void packages_begin(struct packages *packages, struct ledger *ledger);

/* Adds what they counted since the last call to their seats. */
void packages_read(struct packages *packages, struct ledger *ledger);

/* Takes the set that the last process left, and adds what it counted meanwhile. */
int packages_adopt(struct packages *packages, struct ledger *ledger, const struct engine_store *store);
