/* Threads for what can stall: opening and closing perf events, loading BPF, disk. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

struct workers;

/* Embed it in what the work is about: submitting then cannot fail. It must stay valid until `done`. */
struct work {
    void (*run)(void *context);  /* on a worker thread; must not touch the loop's state */
    void (*done)(void *context); /* then on the loop, exactly once; may be NULL, and may free the work */
    void *context;
    STAILQ_ENTRY(work) link;
};

int workers_new(struct event_base *base, struct workers **workers);

/* Drains first. */
void workers_free(struct workers *workers);

/* Work may run side by side and finish in any order. */
void workers_submit(struct workers *workers, struct work *work);

/* Blocks until all work, and all that its `done` callbacks submit, is done. For start-up and shutdown. */
void workers_drain(struct workers *workers);
