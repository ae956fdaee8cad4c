/* Moves records and trace from a recording's rings into its file, and keeps count. */
#pragma once

#include "lib/base/map.h"
#include "lib/perfdata/ring.h"
#include "lib/perfdata/writer.h"
#include "lib/record/totals.h"

struct drain_ring {
    struct ring ring;
    int cpu;   /* -1 if it is a thread's */
    pid_t tid; /* -1 if it is a CPU's */
    bool overwrite;
    int fd;         /* for pausing one that is overwritten; not owned */
    uint64_t since; /* where its last snapshot began */
};

struct drain_tally {
    uint64_t samples, lost, throttles;
    uint64_t trace_bytes, lost_trace_bytes, trace_gaps;
};

/* Zeroed is empty. */
struct drain {
    struct drain_ring *rings;
    size_t n_rings, rings_capacity;
    struct drain_tally tally;

    struct totals totals;
    struct map *pids;    /* if set, new processes are added */
    struct buffer *echo; /* if set, it gets a copy of the records that describe tasks and code */

    /* If set, it appends what is to be written in place of an MMAP2 record. All records of a batch were there
     * before its `first` call. */
    void (*add_mapping)(void *context, const union perfdata_record *record, bool first, struct buffer *out);
    void *context;

    bool round_is_open;
    struct buffer copy, scratch, rewritten;
};

/* Unmaps the rings too. */
void drain_release(struct drain *drain);

/* Appends the record that turns the hardware's timestamps into the records', if the kernel tells how. */
void drain_add_clock(const struct drain *drain, struct buffer *out);

/* Writes records of processes that were there before, with add_mapping() but without counting. */
int drain_add_existing(struct drain *drain, struct perfdata_writer *writer, const struct buffer *records);

/* Writes and counts records as if they had come through a ring. */
int drain_add_records(struct drain *drain, struct perfdata_writer *writer, const struct buffer *records);

/* Writes what is new in each ring; in those that are overwritten, only for a snapshot. */
int drain_rings(struct drain *drain, struct perfdata_writer *writer, bool snapshot);
