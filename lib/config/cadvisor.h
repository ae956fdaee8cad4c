/* cAdvisor's file of perf events, as a list in perf's syntax, which the caller frees. */
#pragma once

#include <stddef.h>

#include "lib/base/reason.h"

int cadvisor_read_events(const char *path, char **events, struct reason *reason);

/* The same from memory. `name` is for messages. */
int cadvisor_parse_events(const char *name, const char *text, size_t size, char **events,
                          struct reason *reason);
