/*
 * The counts of children that exit, for record -s. Many kernels, Debian's 6.1 and 6.12 among them, fail to
 * write PERF_RECORD_READ for an inherited event. There, a BPF program gets the counts in its place. The
 * events keep `inherit_stat`, without which a child and its own children would trade counts at a switch.
 * Other kernels report them through twins.
 */
#pragma once

#include "bpf/exits_layout.h"
#include "daemon/jobs/events.h"
#include "lib/record/drain.h"

struct exits;

/* Tries it on a child. For a worker. */
bool exits_are_reported_by_kernel(void);

/* On a worker. Follows the children of the open events that have `inherit_stat`. */
int exits_new(const struct job_events *events, struct exits **exits);

/* Likewise for events that have twins, whose rings come out of `*bytes_left`. */
int exits_new_from_twins(struct job_events *events, size_t *bytes_left, struct exits **exits);
void exits_free(struct exits *exits);

/* Readable when it is time to drain. -1 with twins, which are polled themselves. */
int exits_fd(const struct exits *exits);

/* Writes a PERF_RECORD_READ for each new count. */
int exits_drain(struct exits *exits, struct drain *drain, struct perfdata_writer *writer);

/* Appends one such record. */
void exits_add_record(struct buffer *out, const struct job_event_fd *fd, const struct exit_counts *counts);
