/* Adds a census to the history, as one period. */
#pragma once

#include "lib/history/census.h"
#include "lib/history/db.h"

/* Inside a transaction. The census must be sorted. */
void append_census(struct db *db, const struct census *census);
