/* Finds what one event's name means on this host. */
#pragma once

#include "lib/events/host.h"

/*
 * Appends the events that NAME or NAME/TERMS/ stands for: one, or several for a glob of tracepoints. `terms`
 * may be NULL. An event's own name is set only where it is not what was typed; `name` is corrected in place
 * for letter case. A failure may leave half-built events in the list.
 */
int resolve_event(struct host *host, char *name, const char *terms, struct evlist *list,
                  struct reason *reason);
