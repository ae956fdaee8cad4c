/* What one pass over a perf.data file tells: its trace units, where the trace lies, its tasks and clock. */
#pragma once

#include "lib/coresight/tasks.h"
#include "lib/perfdata/cs_etm.h"
#include "lib/perfdata/reader.h"

#define NO_TRACE_ID (-1)

struct recording_options {
    const char *symfs, *vmlinux; /* either may be NULL */
    bool trust_timestamps;       /* take them for the kernel's clock, though the file does not say so */
};

/* One CPU's trace unit. */
struct unit {
    const struct cs_etm_unit *registers;
    int cpu, trace_id;
    uint32_t sink;  /* trace ids are unique only among the units that share one */
    bool announced; /* by a hardware-id record */
};

/* The payload of an AUXTRACE record. */
struct piece {
    uint64_t stream;
    uint64_t start, end; /* in the stream */
    uint64_t file_offset;
};

/* All that went through one AUX buffer: a CPU's, or a thread's. */
struct stream {
    uint64_t key;
    int cpu, tid;               /* one of them is -1 */
    const struct piece *pieces; /* in order, without overlaps */
    size_t n_pieces;
};

struct recording {
    struct perfdata_reader *reader;
    struct cs_etm_info info;
    struct unit *units; /* info.n_units of them, by CPU */
    struct piece *pieces;
    size_t n_pieces, pieces_capacity;
    struct stream *streams;
    size_t n_streams;
    uint64_t trace_size;
    struct code_files files;
    struct tasks *tasks;

    uint64_t config;  /* of the tracing event */
    bool timed;       /* the trace has timestamps */
    bool kernel_time; /* and recording_time() turns them into stamps */
    uint64_t time_shift, time_mult, time_zero, time_cycles, time_mask;
    uint64_t lateness; /* how far an AUX record's stamp can lie behind that of one before it */

    uint64_t end; /* the file offset up to which records are sound */
    int damage;   /* 0, or what is wrong there */
    struct reason damage_reason;
};

/*
 * `fd` stays the caller's. Damage among the records does not fail this, so that what precedes it is decoded.
 */
int recording_open(int fd, const struct recording_options *options, struct recording **opened,
                   struct reason *reason);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)

/* A record's stamp is its time. One that has none follows the latest before it. `*latest` starts as 0. */
static inline uint64_t recording_stamp(const struct perfdata_item *item, uint64_t *latest)
{
    uint64_t stamp = item->id.time ?: *latest + 1;
    *latest = MAX(*latest, stamp);
    return stamp;
}

uint64_t recording_time(const struct recording *recording, uint64_t timestamp);

/* Each returns NULL if there is none. `near` is the unit whose buffer holds the trace, or NULL. */
const struct stream *recording_stream(const struct recording *recording, int cpu, int tid);
const struct unit *recording_unit(const struct recording *recording, int cpu);
const struct unit *recording_source(const struct recording *recording, int trace_id, const struct unit *near);
