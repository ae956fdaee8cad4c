/*
 * What user space adds to the kernel's rows: which event has which columns, what scaling has added, and what
 * forgotten cgroups left. It lives in a sparse memfd, and changes through a journal, so that a process killed
 * at any instruction leaves it right for the next.
 */
#pragma once

#include "daemon/engine/kernel.h"
#include "lib/counts/scaling.h"

enum source {
    SOURCE_NONE,   /* this host lacks it */
    SOURCE_NATIVE, /* had from the scheduler, without perf */
    SOURCE_PLAIN,  /* a software event or a tracepoint */
    SOURCE_PMU,
    SOURCE_HOST, /* package-wide, and read by user space */
};

/* An event keeps its seat, and so its counts, for as long as it is configured. */
struct seat {
    uint64_t generation; /* 0 if free */
    uint64_t signature;
    char name[256];
    uint8_t source;
    uint8_t columns[PARTS];
    uint64_t paused_ns;
    struct reading host; /* for SOURCE_HOST, with the count scaled */
};

/* How many columns a row has for it. */
static inline unsigned seat_parts(const struct seat *seat)
{
    return seat->source == SOURCE_PMU ? PARTS : seat->source == SOURCE_NATIVE || seat->source == SOURCE_PLAIN;
}

/* The fds of a package-wide event, which go on counting in the store while no process runs. */
struct kept_package {
    uint64_t generation; /* of its seat */
    uint32_t first, n_fds;
    struct reading raw; /* their sum, as far as the seat has had it */
};

/* One value of one slot: self is the kernel's column plus `offset`, which may wrap. */
struct cell {
    uint64_t offset, departed;
};

struct pmu_cells {
    struct cell parts[PARTS];
    struct reading scaled_until;
};

struct ledger_write {
    uint64_t at, value;
};

struct ledger {
    uint64_t magic, version;
    struct kernel_shape shape;
    uint64_t root_id;
    uint64_t epoch, generations;
    uint64_t paused_since_ns; /* 0 unless paused */
    struct seat seats[COUNTERS_MAX];
    struct kept_package packages[2][COUNTERS_MAX]; /* by bank, then by seat */
    uint32_t package_bank;

    /* Nothing in the journal counts until `committed` is set. */
    uint32_t committed, n_writes;
    uint32_t forgotten_slot;
    struct ledger_write writes[COUNTERS_MAX * PARTS];
};

int ledger_create(const struct kernel_shape *shape, uint64_t root_id, int *fd, struct ledger **ledger);

/* -EPROTO for another version's, and -EXDEV for one of another shape or root. */
int ledger_open(int fd, const struct kernel_shape *shape, uint64_t root_id, struct ledger **ledger);
void ledger_close(struct ledger *ledger);

/* Finishes what the process before left half done. */
void ledger_recover(struct ledger *ledger, const struct kernel *kernel);

/* Seats an event, counting from zero. The first `n_slots` are mapped. */
void ledger_seat(struct ledger *ledger, const struct kernel *kernel, uint32_t n_slots, unsigned index,
                 const struct seat *seat);

/* The cells of a seat, by slot: struct pmu_cells for SOURCE_PMU, else struct cell. */
void *ledger_cells(struct ledger *ledger, unsigned index);

/* Scales what a slot has counted on a PMU since the last time, and returns its own estimate and times. */
struct reading ledger_scale(struct ledger *ledger, const struct kernel *kernel, unsigned index,
                            uint32_t slot);

/* Adds to a package-wide event's count, with what scaling has `added`. */
void ledger_add_host(struct ledger *ledger, unsigned index, const struct reading *step, uint64_t added);

/* Passes all that a closed and flushed slot holds to its parent's `departed`, and frees it. */
void ledger_forget(struct ledger *ledger, const struct kernel *kernel, uint32_t slot, uint32_t parent);
