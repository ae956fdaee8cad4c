#include "lib/history/schema.h"

#include "lib/base/basics.h"

#define APPLICATION_ID 1886545508 /* "prfd" */

static const char tables[] =
    "CREATE TABLE state (epoch INT NOT NULL, monotonic_ns INT NOT NULL, end_ns INT NOT NULL,"
    " doubt_ns INT NOT NULL);"
    "INSERT INTO state VALUES (0, 0, 0, 0);"
    "CREATE TABLE events (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, unit TEXT NOT NULL,"
    " scale REAL NOT NULL, position INT, generation INT, host INT, enabled_ns INT, running_ns INT);"
    "CREATE TABLE series (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, unit TEXT, slice TEXT,"
    " namespace TEXT, pod TEXT, pod_uid TEXT, container TEXT, container_id TEXT);"
    "CREATE TABLE baselines (cgroup INTEGER PRIMARY KEY, parent INT NOT NULL, series INT NOT NULL,"
    " names_crc INT NOT NULL, counts BLOB NOT NULL);"
    "CREATE TABLE periods (id INTEGER PRIMARY KEY, start_ns INT NOT NULL, end_ns INT NOT NULL,"
    " level INT NOT NULL, folded INT NOT NULL, counts BLOB NOT NULL);"
    "CREATE INDEX periods_by_end ON periods (end_ns, start_ns);"
    "CREATE INDEX periods_by_level ON periods (level, end_ns);"
    "CREATE TABLE spans (id INTEGER PRIMARY KEY, start_ns INT NOT NULL, end_ns INT NOT NULL);";

bool schema_is_absent(struct db *db)
{
    uint64_t version = db_run(db, "PRAGMA user_version", "");
    if (version > SCHEMA_VERSION) {
        db->error =
            reason_set(&db->reason, -EPROTO,
                       "a newer perfd wrote it (format %lu, not %d): upgrade perfd, or move the file away",
                       version, SCHEMA_VERSION);
        return false;
    }
    if (version == 0 && db_run(db, "SELECT count(*) FROM sqlite_schema", "") == 0)
        return !db->error;
    if (db_run(db, "PRAGMA application_id", "") != APPLICATION_ID || version == 0)
        db_check(db, -EUCLEAN);
    return false;
}

void schema_create(struct db *db)
{
    char stamp[128];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
             APPLICATION_ID, SCHEMA_VERSION);
    db_script(db, "PRAGMA auto_vacuum = FULL; BEGIN");
    db_script(db, tables);
    db_script(db, stamp);
}
