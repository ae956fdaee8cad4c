/* Throttling, pressure, memory and I/O. They cost the daemon some files for each cgroup, so only rows in
 * sight get them. */
#pragma once

#include <json-c/json.h>

#include "cli/top/model.h"

#define FIGURES_METHOD "io.perfd.Context.Get"

/* Parameters that ask about as many as fit of those `nodes` that this interval has not asked about; NULL if
 * there are none. A `baseline` has only the figures that need two readings. */
struct json_object *figures_ask(const struct model *model, struct node *const *nodes, size_t count,
                                bool baseline);
int figures_read(struct model *model, const char *reply);
