/* What stands between the slashes of pmu/term=value,.../. */
#pragma once

#include "lib/events/generic.h"
#include "lib/events/host.h"

/* Applies a list of terms to one of the event's PMUs. -ENOENT if a term is unknown there. */
int terms_apply(struct host *host, struct evspec *event, struct evspec_pmu *target, const char *terms,
                struct reason *reason);

/* Makes `attr` count a hardware, cache or raw event on one kind of core. */
void terms_set_generic(const struct host *host, const struct pmu *core, const struct generic_event *generic,
                       struct perf_event_attr *attr);

/* Cuts the next item off a comma list, in place and trimmed. Commas inside 'quotes' stay. NULL at the end. */
char *terms_next(char **list);

/* Cuts white space off both ends, in place. */
char *terms_trim(char *text);
