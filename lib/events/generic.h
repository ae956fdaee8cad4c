/* The events that have the same name on every host: software, hardware, cache and raw. */
#pragma once

#include "lib/events/evlist.h"

struct generic_event {
    char name[48];
    const char *alias; /* or NULL */
    uint32_t type;
    uint64_t config;
    const char *description;
    const char *unit; /* or NULL */
    enum evspec_kind kind;
};

/* Ignores letter case. For a fixed name or alias, `event->name` is its proper spelling; else it is empty. */
bool generic_find(const char *name, struct generic_event *event);

/* Steps through all but the raw ones. `*position` starts at 0. */
bool generic_next(size_t *position, struct generic_event *event);
