/* A table as the parameters of a reply from io.perfd.Stat.Run. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/stat/table.h"

#define STAT_WIRE_TYPES                                                                                      \
    "type Event (name: string, unit: string, scale: float, type: int, config: int, supported: bool)\n"       \
    "# Events and CPUs come in the first reading, and cgroups whenever they change. `counts` runs by\n"      \
    "# cgroup, then CPU, then event, with -1 where an event does not exist. So do the times, unless all\n"   \
    "# rows agree: then they hold one row.\n"                                                                \
    "type Reading (events: ?[]Event, cpus: ?[]int, cgroups: ?[]string, timeNs: int, spanNs: int,\n"          \
    "  enabledNs: []int, runningNs: []int, counts: []int)\n"

void stat_wire_write(struct buffer *out, const struct stat_table *table, bool first, bool new_cgroups);

/* Updates the table from text that ends with a NUL. Returns 1, or 0 if that is some other reply. */
int stat_wire_read(struct stat_table *table, const char *text);
