/* The replies to GetCounts, read for a table. */
#pragma once

#include "lib/counts/snapshot.h"
#include "lib/varlink/message.h"

struct listed {
    char *path;
    bool removed;
    uint64_t measured, estimated; /* a bit for each event */
    uint64_t values[];            /* by event */
};

struct listing {
    bool self; /* the values are `self`, not `total` */
    struct json_object *events;
    size_t n_events;
    struct listed **rows; /* parents before their children */
    size_t n_rows, capacity;
};

/* Adds the rows of one reply's parameters. */
int listing_add_reply(struct listing *listing, const char *parameters);
void listing_release(struct listing *listing);

/* The event's index, or -1. */
int listing_find_event(const struct listing *listing, const char *name);
