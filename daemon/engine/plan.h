/* How each event of a list is to be counted. */
#pragma once

#include "daemon/engine/ledger.h"
#include "lib/events/evlist.h"

#define DEFAULT_HARDWARE_COUNT 4

struct planned {
    const struct evspec *spec;
    struct seat seat;
    int seat_index;       /* -1 until plan_find_seats(), and for an event that this host lacks */
    bool needs_perf;      /* it is opened, though perhaps only for the kernel to keep a flag */
    struct reason absent; /* empty, or why it is not counted */
};

struct plan {
    struct evlist list;
    struct planned events[COUNTERS_MAX];
    size_t n_events;
    struct planned *default_hardware[DEFAULT_HARDWARE_COUNT]; /* those that were not also asked for by name */
    uint32_t n_blocks;
    bool count_wait;
};

/* Reads sysfs, so it is for a worker. NULL, or the word "default" in the list, stands for the default events,
 * which come first. An event that is listed twice is counted once. */
int plan_new(const char *events, struct plan **plan, struct reason *reason);
void plan_free(struct plan *plan);
DEFINE_CLEANUP(struct plan *, plan_free)

/* Gives the events that `seats` already holds their seats and columns, and the others free ones. */
void plan_find_seats(struct plan *plan, const struct seat *seats);

/* Frees the seats of other events, and seats the new ones. */
void plan_take_seats(struct plan *plan, struct ledger *ledger, const struct kernel *kernel, uint32_t n_slots);
