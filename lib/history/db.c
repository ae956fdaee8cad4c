#include "lib/history/db.h"

#include "lib/base/basics.h"

#define BUSY_TIMEOUT_MS 2000

static int errno_of(sqlite3 *handle, int code)
{
    switch (code & 0xff) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR: /* the statements are fixed, so a table or a column is missing */
    case SQLITE_CONSTRAINT:
        return -EUCLEAN;
    case SQLITE_FULL:
        return -ENOSPC;
    case SQLITE_READONLY:
        return -EROFS;
    case SQLITE_NOMEM:
        return -ENOMEM;
    case SQLITE_BUSY:
        return -EBUSY;
    default:
        return sqlite3_system_errno(handle) > 0 ? -sqlite3_system_errno(handle) : -EIO;
    }
}

static void check_code(struct db *db, int code)
{
    if (db->error || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return;
    bool from_system = (code & 0xff) == SQLITE_IOERR || (code & 0xff) == SQLITE_CANTOPEN;
    db->error = errno_of(db->handle, code);
    reason_format(&db->reason, db->error, from_system ? "%s: %m" : "%s", sqlite3_errmsg(db->handle));
}

void db_fail(struct db *db, int r)
{
    if (!db->error)
        db->error = reason_set(&db->reason, r, r == -EUCLEAN ? "its contents are malformed" : "%m");
}

void db_open(struct db *db, const char *path, int flags)
{
    check_code(db, sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL));
    if (db->error)
        return;
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    /* A later release may use a write-ahead log, and its file must stay untouched. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

void db_close(struct db *db)
{
    map_clear(&db->statements, finalize);
    sqlite3_close(TAKE(db->handle));
}

void db_script(struct db *db, const char *sql)
{
    for (const struct map_entry *entry = db->statements.head; entry; entry = map_next(entry))
        sqlite3_reset(map_value(entry));
    if (!db->error)
        check_code(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    sqlite3_stmt *query = map_get(&db->statements, &sql, sizeof sql);
    if (query) {
        sqlite3_reset(query);
        return query;
    }
    check_code(db, sqlite3_prepare_v2(db->handle, sql, -1, &query, NULL));
    if (query && map_put(&db->statements, &sql, sizeof sql, query) < 0) {
        sqlite3_finalize(TAKE(query));
        db_check(db, -ENOMEM);
    }
    return query;
}

static sqlite3_stmt *bind(struct db *db, const char *sql, const char *types, va_list values)
{
    sqlite3_stmt *query = db->error ? NULL : prepare(db, sql);
    for (int i = 1; query && *types; i++, types++) {
        if (*types == 'i') {
            check_code(db, sqlite3_bind_int64(query, i, (int64_t)va_arg(values, uint64_t)));
        } else if (*types == 'd') {
            check_code(db, sqlite3_bind_double(query, i, va_arg(values, double)));
        } else if (*types == 't') {
            check_code(db, sqlite3_bind_text(query, i, va_arg(values, const char *), -1, SQLITE_STATIC));
        } else {
            const struct buffer *bytes = va_arg(values, const struct buffer *);
            check_code(db, sqlite3_bind_blob64(query, i, bytes->data ?: "", bytes->size, SQLITE_STATIC));
        }
    }
    return query;
}

sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *query = bind(db, sql, types, values);
    va_end(values);
    return query;
}

bool db_row(struct db *db, sqlite3_stmt *query)
{
    int code = db->error ? SQLITE_DONE : sqlite3_step(query);
    check_code(db, code);
    return code == SQLITE_ROW;
}

uint64_t db_run(struct db *db, const char *sql, const char *types, ...)
{
    va_list values;
    va_start(values, types);
    sqlite3_stmt *query = bind(db, sql, types, values);
    va_end(values);
    uint64_t first = db_row(db, query) ? db_number(query, 0) : 0;
    check_code(db, sqlite3_reset(query));
    return first;
}

uint64_t db_number(sqlite3_stmt *query, int column)
{
    return (uint64_t)sqlite3_column_int64(query, column);
}

const char *db_text(sqlite3_stmt *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}

struct buffer db_bytes(sqlite3_stmt *query, int column)
{
    char *data = (char *)sqlite3_column_blob(query, column);
    return (struct buffer){data, data ? (size_t)sqlite3_column_bytes(query, column) : 0};
}
