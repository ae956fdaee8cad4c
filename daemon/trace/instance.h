/*
 * A tracefs instance of a job's own, or the top level for a tracer that the kernel offers only there. All of
 * this can stall, so it is for workers.
 */
#pragma once

#include <stdbool.h>

#include "lib/base/cpulist.h"

struct instance;

/* Tracing is off, and the tracer is yet to be set. `tracer` may be NULL, for the best that there is. */
int instance_new(const char *tracer, struct instance **result, struct reason *reason);

/* Removes it, or puts the top level back as it was. Close its files first. */
void instance_free(struct instance *instance);

/* Does the same for what daemons that were killed have left. */
void instance_sweep(void);

const char *instance_tracer(const struct instance *instance);
bool instance_is_top(const struct instance *instance);

/* Its folder, as an fd and as a path. */
int instance_folder(const struct instance *instance);
const char *instance_path(const struct instance *instance);

int instance_write(struct instance *instance, const char *file, const char *text, struct reason *reason);
int instance_append(struct instance *instance, const char *file, const char *text, struct reason *reason);
int instance_set_cpus(struct instance *instance, const struct cpulist *cpus, struct reason *reason);

/* Gives `error` its words. */
int instance_explain(int error, const char *file, struct reason *reason);
