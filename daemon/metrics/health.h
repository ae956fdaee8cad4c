#pragma once

#include "daemon/daemon.h"
#include "lib/metrics/series.h"

/* Appends the metrics of perfd itself: what it costs, and what it has lost. */
void health_write(struct buffer *out, struct daemon *daemon, const struct series_table *table,
                  const struct snapshot *snapshot);
