/*
 * The counted fd set: owns fds on the loop, and knows when nothing that matters is left. All calls are made
 * on the loop. A hook may add and remove entries, its own too; only `idle` may free the set.
 */
#pragma once

#include <event2/event.h>

#include "daemon/workers.h"

struct fdset;
struct fdset_entry;

enum fdset_property {
    FDSET_KEEPS_ALIVE = 1 << 0,
    FDSET_PERF_EVENT = 1 << 1, /* closing it can stall, so a worker does that */
    FDSET_POLLED = 1 << 2,     /* never for a perf event without a buffer, which always polls as hung up */
    /*
     * Polled for changes only, and never hung up, as for a pipe whose writers come and go. `readable` must
     * read until nothing is left, or else pause the entry: resuming looks again.
     */
    FDSET_OUTLIVES_WRITERS = 1 << 3,
};

/* Either may be NULL. */
struct fdset_hooks {
    /*
     * There may be something to read. A pipe hangs up only once it is empty; a perf event gets one last call.
     * An entry without this hook, such as a pidfd, hangs up as soon as it is readable.
     */
    void (*readable)(void *context, int fd);
    /* Runs exactly once, with the fd still open: on hang-up, error or removal, or when the set is freed. */
    void (*destroy)(void *context, int fd);
    void *context;
};

/* `idle`, which may be NULL, is called from the loop after the live count has fallen to zero. */
int fdset_new(struct event_base *base, struct workers *workers, void (*idle)(void *context), void *context,
              struct fdset **set);

/* Destroys the entries, newest first, and returns without waiting for perf events to close. */
void fdset_free(struct fdset *set);

/*
 * Takes over `fd` even on failure, when it is destroyed at once. `hooks` is copied; it and `entry` may be
 * NULL. The entry is valid until its destructor runs. A regular file cannot be polled: -EPERM.
 */
int fdset_add(struct fdset *set, int fd, unsigned properties, const struct fdset_hooks *hooks,
              struct fdset_entry **entry);

void fdset_remove(struct fdset_entry *entry);

/* Stops or resumes the polling of a polled entry. */
int fdset_set_paused(struct fdset_entry *entry, bool paused);

/* A perf event lives until its buffer is unmapped, so a worker does that too. A destructor may call this. */
void fdset_unmap(struct fdset *set, void *address, size_t size);

/* The number of entries that keep alive. */
unsigned fdset_live(const struct fdset *set);
