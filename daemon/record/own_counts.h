/* The counts of a recording's own threads, for -s. The kernel reports only those of children. */
#pragma once

#include "daemon/jobs/events.h"
#include "lib/base/buffer.h"

/* Appends a PERF_RECORD_READ for each fd that has `inherit` and `inherit_stat`. They must be disabled. It
 * stalls. */
int own_counts_add(const struct job_events *events, size_t n_events, struct buffer *out);
