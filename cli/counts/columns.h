/* The columns of the table: the events that have counts, and figures derived from them. */
#pragma once

#include "cli/counts/listing.h"
#include "lib/base/units.h"

#define DERIVED_MAX 5

struct column {
    const char *title, *unit;
    int event;
    int divisor; /* -1, or the event that a derived figure is divided by */
    double scale;
};

struct columns {
    struct column list[SNAPSHOT_EVENTS_MAX + DERIVED_MAX];
    size_t size;
};

void columns_choose(const struct listing *listing, struct columns *columns);

/* -1 where there is none. */
long double column_value(const struct column *column, const struct listed *row);

/* "-" for what was not measured, and "~" before an estimate. */
struct readable column_text(const struct column *column, const struct listed *row, bool exact);
