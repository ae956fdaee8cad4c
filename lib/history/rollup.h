/* Keeps the history within its caps: merges old periods into longer ones, and only then lets any go. */
#pragma once

#include "lib/history/db.h"

struct rollup_limits {
    uint64_t max_age_ns, max_bytes;
};

/* Inside a transaction. Returns how many periods were dropped for want of room. */
uint64_t rollup_run(struct db *db, const struct rollup_limits *limits);

/* The size that the file has once the transaction is committed. */
uint64_t rollup_file_bytes(struct db *db);
