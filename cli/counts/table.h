/* Counts as a table, flat or as a tree. */
#pragma once

#include "cli/counts/listing.h"
#include "lib/base/buffer.h"

struct table_options {
    const char *sort; /* a column's title or "path"; NULL for the first column */
    bool reverse, tree, exact;
    uint64_t limit; /* 0 for all rows */
};

int table_add(const struct listing *listing, const struct table_options *options, struct buffer *out,
              struct reason *reason);
