/* Where a recording's records come from: its events, their rings, and what each of its files begins and ends
 * with. */
#pragma once

#include "daemon/jobs/events.h"
#include "daemon/record/exits.h"
#include "daemon/record/identify.h"
#include "daemon/record/request.h"
#include "lib/perfdata/cs_etm.h"
#include "lib/record/drain.h"
#include "lib/record/existing.h"

/* Zeroed is empty. It must not move once it is open. */
struct source {
    struct job_events events;
    size_t tracking;               /* the index of the event that reports tasks; the user's come before it */
    const struct job_event *trace; /* or NULL */
    struct cs_etm_info trace_info;
    struct sampling sampling;
    struct drain drain;
    struct identifier identifier;
    struct exits *exits; /* or NULL */
    bool has_twins;

    struct perfdata_event *described; /* those up to `tracking` */
    struct perfdata_description description;
    struct buffer notes; /* lines for the user */

    bool samples_kernel;
    struct kernel_text kernel;
    bool all_processes; /* else `pids` has those that may be sampled */
    bool before_exec;
    struct map pids;
};

static inline bool source_counts_children(const struct source *source)
{
    return source->sampling.thread_counts && source->sampling.inherit;
}

/* On a worker. Opens the events and maps their rings. */
int source_open(struct source *source, const struct job *job, const struct record_request *request,
                struct reason *reason);

/* On a worker, after the job's fd set is gone. */
void source_release(struct source *source);

/* Its steps, in rings.c and describe.c. */
int source_map_rings(struct source *source, const struct record_request *request, struct reason *reason);
size_t source_ring_size(const struct record_request *request);
int source_describe(struct source *source, const struct record_request *request, struct reason *reason);

/* The rest is for the recorder's thread. */

/* Writes what a file needs before its first sample. Counts the processes whose mappings are hidden. */
int source_write_opening(struct source *source, struct perfdata_writer *writer, unsigned *hidden);

/* Keeps `pids` from growing with processes that have gone. */
void source_forget_exited(struct source *source);

/* Writes the events' last counts and losses, once they are disabled and drained. */
int source_write_closing(struct source *source, struct perfdata_writer *writer);
