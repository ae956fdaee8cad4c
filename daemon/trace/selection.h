/* Tells an instance which functions and tracepoints to record. For workers. */
#pragma once

#include "daemon/trace/instance.h"
#include "lib/trace/layouts.h"

/* Adds globs, which end with NULL, to one of tracefs's lists of functions. */
int selection_add_functions(struct instance *instance, const char *file, const char *const *globs,
                            struct reason *reason);

/* Enables "SYSTEM:NAME" or "NAME", with globs in either, and learns how the records are laid out. */
int selection_add_tracepoints(struct instance *instance, const char *pattern, bool shown,
                              struct layouts *layouts, struct reason *reason);

/* Learns the same of the instance's tracer. */
int selection_add_tracer(struct instance *instance, struct layouts *layouts, struct reason *reason);
