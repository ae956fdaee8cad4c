/* Requests that a worker answers. They take turns, so that readers cannot keep every worker busy. */
#pragma once

#include "daemon/socket/server.h"
#include "daemon/workers.h"

struct errand_type {
    /* On the loop, when its turn has come. What it leaves in `state` goes to the other two. */
    int (*prepare)(void *context, const struct call *call, struct json_object *parameters, void **state,
                   struct reason *reason);
    /* On a worker: writes the reply's parameters. */
    int (*run)(void *state, struct buffer *reply, struct reason *reason);
    /* On the loop, also after a failure, unless `state` is NULL. */
    void (*release)(void *state);
};

/* Set `workers` and `context`, and leave the rest zero. Drain the workers before it goes. */
struct errands {
    struct workers *workers;
    void *context;
    TAILQ_HEAD(, errand) queue;
};

void errands_add(struct errands *errands, const struct errand_type *type, struct call *call,
                 struct json_object *parameters);
