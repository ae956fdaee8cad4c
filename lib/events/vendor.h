/* Vendors' event names, through libpfm. It is large, so it is loaded for a while and only when needed. */
#pragma once

#include "lib/events/evlist.h"

struct vendor;

/* NULL if libpfm is missing. libpfm has global state, so this waits until other threads have closed it. */
struct vendor *vendor_open(void);
void vendor_close(struct vendor *vendor);

/*
 * Encodes the event once for each PMU of this host that has it, and returns how many did, at most `capacity`.
 * If none has it: -ENODEV if another processor does, -EINVAL for a wrong mask or attribute, else -ENOENT.
 */
int vendor_encode(struct vendor *vendor, const char *name, struct perf_event_attr *attrs, size_t capacity,
                  struct reason *reason);

/* Visits this host's events, in lower case and as EVENT.MASK. Stops at the first result that is not 0. */
int vendor_walk(struct vendor *vendor, int (*visit)(void *context, const char *name, const char *description),
                void *context);
