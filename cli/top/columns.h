/* The columns that the counted events allow, and their values. */
#pragma once

#include "cli/top/model.h"
#include "lib/base/units.h"

#define COLUMNS_MAX (SNAPSHOT_EVENTS_MAX + FIGURES + 2)

enum column_kind {
    COLUMN_RATE,
    COLUMN_IPC,
    COLUMN_FIGURE,
    COLUMN_NAME,
};

enum column_format {
    FORMAT_COUNT,
    FORMAT_PERCENT,
    FORMAT_RATIO,
    FORMAT_SIZE,
};

struct column {
    const char *key; /* for --sort; an event's name is valid until the next reply */
    char title[24];  /* printable ASCII */
    enum column_kind kind;
    enum column_format format;
    int source, divisor; /* events, or a figure */
};

/* The most useful come first, and the name last. Returns their number. */
size_t columns_list(const struct model *model, struct column columns[COLUMNS_MAX]);

/* NAN if it is not known. */
double column_value(const struct column *column, const struct model *model, const struct node *node,
                    enum scope scope);
struct readable column_text(enum column_format format, double value);
int column_width(const struct column *column);
