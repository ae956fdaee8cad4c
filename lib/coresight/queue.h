/* One CPU's fragments, and the decoder that turns them into steps. */
#pragma once

#include "lib/coresight/fragments.h"
#include "lib/coresight/step.h"

struct queue;

int queue_new(struct recording *recording, const struct unit *unit, struct queue **made,
              struct reason *reason);
void queue_free(struct queue *queue);

/* Takes the fragment. */
void queue_add(struct queue *queue, struct fragment *fragment);

/* Steps of one fragment. They are valid until the next call. */
struct batch {
    const struct fragment *fragment;
    const struct step *steps, *end;
    bool last;           /* of the fragment */
    uint64_t bytes_read; /* of the file, for this batch */
};

/* Returns 1 and at least one step, or 0 if the queue is empty. */
int queue_decode(struct queue *queue, struct batch *batch, struct reason *reason);
