/*
 * The history file in a state folder. It is open only during a call. Calls block; use one thread at a time.
 */
#pragma once

#include "lib/history/query.h"
#include "lib/history/rollup.h"

#define STORE_FILE "history.db"

struct store;

/* What the calls so far have found. */
struct store_health {
    uint64_t file_bytes, dropped_periods;
    unsigned damaged_files;
    struct reason last_damage; /* what was wrong, and where the file is now */
};

/* Touches nothing yet. NULL if out of memory. */
struct store *store_new(const char *folder);
void store_free(struct store *store);
const struct store_health *store_health(const struct store *store);

/* Both sort the census, and set a damaged file aside. After a failed write, a later one makes up for it. */
int store_write(struct store *store, struct census *census, const struct rollup_limits *limits,
                struct reason *reason);
int store_report(struct store *store, struct census *census, const struct report_query *query,
                 const struct names_filter *filter, struct report *report, struct reason *reason);
