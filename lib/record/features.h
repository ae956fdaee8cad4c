/* The parts of a perf.data header that describe the host and the events. Failed buffers tell of failure. */
#pragma once

#include "lib/base/reason.h"
#include "lib/perfdata/writer.h"

void features_describe_host(struct perfdata_description *description);

/* `leaders` has, for each of the description's events, the index of its group's first event. */
void features_describe_groups(struct perfdata_description *description, const size_t *leaders);

/* Each tracepoint is a folder under tracefs's events/, such as "sched/sched_switch". */
int features_describe_tracepoints(struct perfdata_description *description, const char *const *tracepoints,
                                  size_t n_tracepoints, struct reason *reason);
