/*
 * What the counting programs share with user space. docs/architecture.md explains the design.
 *
 * A cgroup has a slot. A slot has a row of 64-bit columns, kept in blocks so that a reload can add columns
 * while the programs run. Rows only grow, until user space clears the slot of a removed cgroup.
 */
#pragma once

#include <linux/types.h>

/* A process adopts only its own version. Raise it with any change here, to the programs or to the ledger. */
#define COUNTERS_VERSION 2

#define COUNTERS_MAX 40
#define BLOCK_COLUMNS 8
#define BLOCKS_MAX 16
#define COLUMNS_MAX (BLOCK_COLUMNS * BLOCKS_MAX)

/* These need no perf event, and are always there. */
enum {
    COLUMN_RUNTIME,
    COLUMN_CLOCK,
    COLUMN_SWITCHES,
    COLUMN_MIGRATIONS,
    COLUMN_WAIT,
    COLUMN_FIRST_FREE,
};

/* An event on a PMU has three columns: its count, and the time for which it was and was not counting. */
enum {
    PART_COUNT,
    PART_COVERED,
    PART_MISSED,
    PARTS,
};

enum {
    SLOT_IDLE,
    SLOT_ROOT,
};

struct block {
    __u64 columns[BLOCK_COLUMNS];
};

struct slot_info {
    __u64 id;         /* 0 while the slot is free; written last */
    __u64 removed_ns; /* CLOCK_MONOTONIC */
    __u32 parent;
    __u32 version; /* 0 if never used; raised by a rename */
};

/* A name is kept in pieces, each with a NUL. A piece that is not full is the last. */
#define NAME_PIECE_SIZE 128
#define NAME_PIECES_MAX 33

struct name_key {
    __u32 slot;
    __u32 piece;
};

/* A perf event in the `perf_events` map, and where it is charged. */
struct binding {
    __u32 index;
    __u8 columns[PARTS];
    __u8 on_pmu;
};

/* What one CPU counted for one slot since the last reading, in an engine that keeps its CPUs apart. */
struct share_key {
    __u32 slot;
    __u16 cpu, block;
};

#define SHARES_MAX 65536

struct control {
    __u64 refused; /* cgroups that were given no slot */
    __u64 removed;
    __u64 lost_notices;
    __u64 missed_switches;

    /* Shares go into one of two maps. A CPU turns to this one after its next flush. */
    __u32 share_bank, shares_noticed;
    __u64 n_shares, lost_shares;

    /* The arguments of REQUEST_BIND. */
    __u32 bank, n_bindings, n_blocks, count_wait;
    struct binding bindings[COUNTERS_MAX];
};

/* The first argument of the `serve` program. */
enum request {
    REQUEST_FLUSH,
    REQUEST_BIND,
    REQUEST_FILL, /* pushes up to FILL_MAX free slots, from the second argument down to the third */
};

#define FILL_MAX 256

/* Notices only wake the daemon, which also looks for itself now and then: losing one loses no count. */
enum notice_kind {
    NOTICE_MOVED,
    NOTICE_HOTPLUG,
    NOTICE_REMOVALS,
    NOTICE_SHARES,
};

struct notice {
    __u32 kind;
    __u32 cpu;
};

/* A software event or tracepoint: its count is always up to date in kernel memory. */
struct plain_counter {
    __u64 event;
    __u64 charged;
    __u64 column;
};

struct pmu_counter {
    __u64 event;
    __u64 active_stamp; /* the event's tstamp when it was last seen on the PMU, else one of STAMP_* */
    __u64 count, charged;
    __u64 kernel_running;
    __u64 kernel_missed; /* enabled minus running */
    __u64 missed;        /* not yet charged */
    struct binding binding;
};

#define STAMP_NONE (~0ULL)
#define STAMP_ABSENT (~1ULL) /* nor was it on the PMU at any time between the last two readings */

/* The readings at the moment when a running task was moved, left for its CPU by the mover. */
struct move {
    __u64 task, slice;
    __u64 id;
    __u64 runtime, clock;
    __u32 slot;
    __u32 has_pmu_counts;
    __u64 counts[COUNTERS_MAX]; /* the plain counters', then those on a PMU */
};

#define MOVES_MAX 8

/* The lines of a CPU's cache. */
#define CACHE_BITS 3
enum {
    LINE_NOWHERE, /* never spilled: takes what was counted while the CPU was not watched */
    LINE_IDLE,
    LINE_FIRST_CGROUP,
    LINES = LINE_FIRST_CGROUP + (1 << CACHE_BITS),
};

#define ID_IDLE (~0ULL)

struct cpu_state {
    __u64 task, css_set, id; /* what is running */
    __u64 runtime, clock;    /* how far it has been charged */
    __u64 slice;             /* raised by each switch and flush */
    __u32 line;
    __u32 moves_written, moves_read;
    __u8 n_plain, n_pmu, count_wait, draining;

    __u64 line_ids[LINES]; /* 0 for an empty line */
    __u32 line_slots[LINES];
    __u64 cgroup;           /* the one that is being entered */
    __u64 runtime_at_entry; /* the current line's */
    __u64 gap_id; /* the cgroup that last left unseen: it is charged at every switch, to keep gaps short */
    __u64 calibrated, clock_offset; /* the scheduler's clock, and what CLOCK_MONOTONIC was ahead of it then */
    struct plain_counter plain[COUNTERS_MAX];

    __u64 flushed_slice, flushed_ns;
    __u32 n_blocks, bank, share_bank;
    __u32 hotplugs;
    __u16 left_out, busy;
    struct pmu_counter pmu[COUNTERS_MAX];
    struct move moves[MOVES_MAX];

    /* One block of padding keeps the lines out of each other's sets in the processor's cache. */
    __u64 lines[LINES][COLUMNS_MAX + BLOCK_COLUMNS] __attribute__((aligned(64)));
};

#define WAITERS_MAX 65536
