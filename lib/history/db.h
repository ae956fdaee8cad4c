/* SQLite, for one transaction. The first failure sticks and turns later calls into no-ops: check `error` at
 * the end. */
#pragma once

#include <sqlite3.h>

#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "lib/base/reason.h"

/* Zeroed is closed. */
struct db {
    sqlite3 *handle;
    struct map statements;
    int error; /* -EUCLEAN if the file is damaged */
    struct reason reason;
};

void db_open(struct db *db, const char *path, int flags);

/* Rolls back what was not committed. `error` stays. */
void db_close(struct db *db);

void db_fail(struct db *db, int r);

/* Records negative errno, and ignores other values. */
static inline void db_check(struct db *db, int r)
{
    if (r < 0)
        db_fail(db, r);
}

/* Statements without parameters. */
void db_script(struct db *db, const char *sql);

/*
 * `sql` is a constant, prepared once. `types` has a letter for each parameter: i for uint64_t, d for double,
 * t for text or NULL, b for a struct buffer *. Texts and buffers are not copied.
 */
sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...);
bool db_row(struct db *db, sqlite3_stmt *query);

/* Runs a statement, and returns the first column of its first row, or 0. */
uint64_t db_run(struct db *db, const char *sql, const char *types, ...);

uint64_t db_number(sqlite3_stmt *query, int column);
const char *db_text(sqlite3_stmt *query, int column);

/* A view, valid until the next row. */
struct buffer db_bytes(sqlite3_stmt *query, int column);
