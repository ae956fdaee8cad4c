/* The letters after an event or a group, as in cycles:upp. */
#pragma once

#include "lib/events/evlist.h"

#define MODIFIER_LETTERS "ukhGHIpPSDWeb"

/* Applies an event's own letters together with its group's. All must be from MODIFIER_LETTERS. */
int modifiers_apply(struct evspec *event, bool leads, const char *own, const char *group,
                    struct reason *reason);
