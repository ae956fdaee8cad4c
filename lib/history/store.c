#include "lib/history/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/history/append.h"
#include "lib/history/schema.h"

struct store {
    char *folder, *path;
    int lock_fd;
    bool checked;
    struct store_health health;
};

struct store *store_new(const char *folder)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    struct buffer path = {0};
    buffer_printf(&path, "%s/" STORE_FILE, folder);
    *store = (struct store){.folder = strdup(folder), .path = buffer_take(&path), .lock_fd = -1};
    if (!store->folder || !store->path)
        store_free(TAKE(store));
    return store;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    closep(&store->lock_fd);
    free(store->folder);
    free(store->path);
    free(store);
}

const struct store_health *store_health(const struct store *store)
{
    return &store->health;
}

/* Two daemons would each take the other's writes for a reboot, and store all their counts again. */
static int lock_folder(struct store *store, struct reason *reason)
{
    struct stat held, named;
    if (fstat(store->lock_fd, &held) == 0 && stat(store->folder, &named) == 0 &&
        held.st_dev == named.st_dev && held.st_ino == named.st_ino)
        return 0;
    closep(&store->lock_fd);
    if (mkdir(store->folder, 0750) < 0 && errno != EEXIST)
        return reason_set(reason, negative_errno(), "cannot create %s: %m", store->folder);
    AUTO(closep) int fd = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return reason_set(reason, negative_errno(), "cannot open %s: %m", store->folder);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? reason_set(reason, -EBUSY,
                                "another perfd keeps its history in %s: choose another --state-dir",
                                store->folder)
                   : reason_set(reason, negative_errno(), "cannot lock %s: %m", store->folder);
    store->lock_fd = take_fd(&fd);
    return 0;
}

static int set_aside(struct store *store, const struct db *db, struct reason *reason)
{
    char name[64], journal[80];
    for (uint64_t stamp = clock_ns(CLOCK_REALTIME) / NS_PER_S;; stamp++) {
        snprintf(name, sizeof name, STORE_FILE ".damaged-%lu", stamp);
        if (faccessat(store->lock_fd, name, F_OK, 0) < 0)
            break;
    }
    snprintf(journal, sizeof journal, "%s-journal", name);
    if (renameat(store->lock_fd, STORE_FILE, store->lock_fd, name) < 0)
        return reason_set(reason, negative_errno(), "%s is damaged (%s), and cannot be moved away: %m",
                          store->path, db->reason.text);
    renameat(store->lock_fd, STORE_FILE "-journal", store->lock_fd, journal);
    store->health.damaged_files++;
    reason_format(&store->health.last_damage, 0, "%s was damaged (%s), and is kept as %s", store->path,
                  db->reason.text, name);
    return 0;
}

static void check_soundness(struct store *store, struct db *db)
{
    if (store->checked)
        return;
    sqlite3_stmt *verdict = db_query(db, "PRAGMA quick_check(1)", "");
    if (db_row(db, verdict) && strcmp(db_text(verdict, 0) ?: "ok", "ok") != 0)
        db_check(db, -EUCLEAN);
    store->checked = !db->error;
}

static void open_file(struct store *store, struct db *db)
{
    db_open(db, store->path, SQLITE_OPEN_READWRITE);
    db_script(db, "PRAGMA cache_size = -256; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY");
}

static void write_once(struct store *store, struct db *db, const struct census *census,
                       const struct rollup_limits *limits)
{
    /* SQLite would let everybody read a file that it creates. */
    if (mknod(store->path, S_IFREG | 0640, 0) < 0 && errno != EEXIST) {
        db_check(db, negative_errno());
        return;
    }
    open_file(store, db);
    if (schema_is_absent(db))
        schema_create(db);
    check_soundness(store, db);
    db_script(db, "BEGIN IMMEDIATE");
    append_census(db, census);
    uint64_t dropped = rollup_run(db, limits), bytes = rollup_file_bytes(db);
    db_script(db, "COMMIT");
    if (!db->error) {
        store->health.dropped_periods += dropped;
        store->health.file_bytes = bytes;
    }
}

int store_write(struct store *store, struct census *census, const struct rollup_limits *limits,
                struct reason *reason)
{
    int r = lock_folder(store, reason);
    census_sort(census);
    for (bool retry = true; r == 0; retry = false) {
        struct db db = {0};
        write_once(store, &db, census, limits);
        db_close(&db);
        if (db.error != -EUCLEAN || !retry)
            return db.error ? reason_set(reason, db.error, "cannot write %s: %s", store->path, db.reason.text)
                            : 0;
        r = set_aside(store, &db, reason);
    }
    return r;
}

/* Before the first write there is only the census, and an empty history in memory stands in. */
static void open_to_read(struct store *store, struct db *db)
{
    if (access(store->path, F_OK) == 0 || errno != ENOENT) {
        open_file(store, db);
        if (!schema_is_absent(db))
            return;
        db_close(db);
    }
    db_open(db, ":memory:", SQLITE_OPEN_READWRITE);
    schema_create(db);
}

int store_report(struct store *store, struct census *census, const struct report_query *query,
                 const struct names_filter *filter, struct report *report, struct reason *reason)
{
    int r = lock_folder(store, reason);
    if (r == -EROFS || r == -ENOSPC)
        r = 0;
    census_sort(census);
    for (bool retry = true; r == 0; retry = false) {
        struct db db = {0};
        open_to_read(store, &db);
        db_script(&db, "BEGIN");
        query_report(&db, census, query, filter, report);
        db_close(&db);
        if (!db.error)
            return 0;
        report_release(report);
        if (db.error == -EOVERFLOW)
            return reason_set(reason, db.error, "a sum exceeds 64 bits: ask for a shorter period");
        if (db.error == -E2BIG)
            return reason_set(reason, db.error, "the period has more than %d events: ask for a shorter one",
                              REPORT_EVENTS_MAX);
        if (db.error != -EUCLEAN || !retry)
            return reason_set(reason, db.error, "cannot read %s: %s", store->path, db.reason.text);
        r = set_aside(store, &db, reason);
    }
    return r;
}
