#include "lib/history/rollup.h"

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/history/schema.h"

#define HOUR_NS (3600 * NS_PER_S)
#define HASTE_MAX 16

/* Periods of level N become ones of level N + 1, with this width, at this age. */
static const struct {
    uint64_t width_ns, age_ns;
} levels[] = {
    {HOUR_NS / 4, 6 * HOUR_NS},
    {HOUR_NS, 3 * 24 * HOUR_NS},
    {24 * HOUR_NS, 35 * 24 * HOUR_NS},
};

uint64_t rollup_file_bytes(struct db *db)
{
    return (db_run(db, "PRAGMA page_count", "") - db_run(db, "PRAGMA freelist_count", "")) *
           db_run(db, "PRAGMA page_size", "");
}

static void sum_tallies(struct db *db, sqlite3_stmt *query, struct buffer *sum)
{
    AUTO(tally_sum_release) struct tally_sum adder = {0};
    while (db_row(db, query)) {
        struct buffer bytes = db_bytes(query, 0);
        db_check(db, tally_sum_add(&adder, bytes.data, bytes.size));
    }
    db_check(db, tally_sum_finish(&adder, sum));
}

/* Merges the periods that end in (from, to]. */
static void merge_periods(struct db *db, uint64_t level, uint64_t from_ns, uint64_t to_ns)
{
#define MERGED " FROM periods WHERE end_ns > ?1 AND end_ns <= ?2"
    AUTO(buffer_release) struct buffer sum = {0};
    sum_tallies(db, db_query(db, "SELECT counts" MERGED, "ii", from_ns, to_ns), &sum);
    sqlite3_stmt *whole =
        db_query(db, "SELECT min(start_ns), max(end_ns), min(folded)" MERGED, "ii", from_ns, to_ns);
    if (!db_row(db, whole))
        return;
    uint64_t start_ns = db_number(whole, 0), end_ns = db_number(whole, 1), folded = db_number(whole, 2);
    if (db_run(db, "SELECT count(*)" MERGED, "ii", from_ns, to_ns) == 0)
        db_check(db, -EUCLEAN); /* the two indexes disagree */
    db_run(db, "DELETE" MERGED, "ii", from_ns, to_ns);
    db_run(db, "INSERT INTO periods VALUES (NULL, ?, ?, ?, ?, ?)", "iiiib", start_ns, end_ns, level, folded,
           &sum);
#undef MERGED
}

/* Each degree of haste halves the ages. */
static void roll_up(struct db *db, uint64_t now_ns, unsigned haste)
{
    for (uint64_t level = 0; level < ARRAY_SIZE(levels); level++) {
        uint64_t width_ns = levels[level].width_ns, age_ns = levels[level].age_ns >> haste, oldest_ns;
        while ((oldest_ns = db_run(db, "SELECT min(end_ns) FROM periods WHERE level = ?", "i", level)) > 0) {
            uint64_t from_ns = (oldest_ns - 1) / width_ns * width_ns;
            if (oldest_ns > now_ns || (haste < HASTE_MAX && from_ns + width_ns + age_ns > now_ns))
                break;
            merge_periods(db, level + 1, from_ns, from_ns + width_ns);
        }
    }
}

/* A set of series. */
struct marks {
    unsigned char *bits;
    uint64_t end;
};

static void marks_release(struct marks *marks)
{
    free(marks->bits);
}

static void mark(struct marks *marks, uint64_t series)
{
    if (series < marks->end)
        marks->bits[series / 8] |= 1U << series % 8;
}

static bool is_marked(const struct marks *marks, uint64_t series)
{
    return series >= marks->end || marks->bits[series / 8] >> series % 8 & 1;
}

static struct marks mark_listed_series(struct db *db)
{
    struct marks marks = {.end = db_run(db, "SELECT max(id) + 1 FROM series", "")};
    marks.bits = calloc(marks.end / 8 + 1, 1);
    if (!marks.bits) {
        db_check(db, -ENOMEM);
        return (struct marks){0};
    }
    mark(&marks, SERIES_MEASURED);
    mark(&marks, SERIES_HOST);
    for (sqlite3_stmt *row = db_query(db, "SELECT series FROM baselines", ""); db_row(db, row);)
        mark(&marks, db_number(row, 0));
    return marks;
}

static void delete_unused_series(struct db *db)
{
    AUTO(marks_release) struct marks used = mark_listed_series(db);
    for (sqlite3_stmt *row = db_query(db, "SELECT counts FROM periods", ""); db_row(db, row);) {
        struct buffer bytes = db_bytes(row, 0);
        struct tally_reader reader = tally_read(bytes.data, bytes.size);
        while (tally_next(&reader))
            mark(&used, reader.cell.key / EVENT_IDS);
        db_check(db, reader.damaged ? -EUCLEAN : 0);
    }
    for (sqlite3_stmt *row = db_query(db, "SELECT id FROM series", ""); db_row(db, row);)
        if (!is_marked(&used, db_number(row, 0)))
            db_run(db, "DELETE FROM series WHERE id = ?", "i", db_number(row, 0));
}

/* Returns how many there were. */
static uint64_t drop_periods(struct db *db, uint64_t until_ns)
{
    uint64_t count = db_run(db, "SELECT count(*) FROM periods WHERE end_ns <= ?", "i", until_ns);
    if (count == 0)
        return 0;
    db_run(db, "DELETE FROM periods WHERE end_ns <= ?", "i", until_ns);
    db_run(db, "DELETE FROM spans WHERE end_ns <= ?", "i", until_ns);
    db_script(db, "UPDATE spans SET start_ns = (SELECT min(start_ns) FROM periods)"
                  " WHERE start_ns < (SELECT min(start_ns) FROM periods)");
    delete_unused_series(db);
    return count;
}

/* The series that stands for all removed cgroups with this one's slice and namespace. */
static uint64_t folded_series(struct db *db, uint64_t series)
{
#define FOLDED_PATH                                                                                          \
    "'(rolled up' || coalesce(' ' || old.slice, '') || coalesce(' ' || old.namespace, '') || ')'"
    static const char find[] =
        "SELECT id FROM series WHERE path = (SELECT " FOLDED_PATH " FROM series old WHERE id = ?)";
    uint64_t id = db_run(db, find, "i", series);
    if (id)
        return id;
    db_run(db,
           "INSERT INTO series (path, unit, slice, namespace, pod, container) SELECT " FOLDED_PATH
           ", '(rolled up)', slice, namespace, iif(namespace IS NULL, NULL, '(rolled up)'), '(rolled up)'"
           " FROM series old WHERE id = ?",
           "i", series);
    id = db_run(db, find, "i", series);
    db_check(db, id ? 0 : -EUCLEAN);
    return id;
#undef FOLDED_PATH
}

/* Returns the size that the period had. */
static size_t fold_period(struct db *db, uint64_t id, const struct marks *listed)
{
    sqlite3_stmt *row = db_query(db, "SELECT counts FROM periods WHERE id = ?", "i", id);
    if (!db_row(db, row))
        return 0;
    struct buffer bytes = db_bytes(row, 0);
    struct tally_reader reader = tally_read(bytes.data, bytes.size);
    AUTO(tally_draft_release) struct tally_draft draft = {0};
    for (uint64_t series = 0, target = 0; tally_next(&reader);) {
        if (series != reader.cell.key / EVENT_IDS) {
            series = reader.cell.key / EVENT_IDS;
            target = is_marked(listed, series) ? series : folded_series(db, series);
        }
        tally_draft_add(&draft, target * EVENT_IDS + reader.cell.key % EVENT_IDS, reader.cell.count);
    }
    AUTO(buffer_release) struct buffer folded = {0};
    db_check(db, reader.damaged ? -EUCLEAN : tally_draft_finish(&draft, &folded));
    db_run(db, "UPDATE periods SET counts = ?, folded = 1 WHERE id = ?", "bi", &folded, id);
    return bytes.size;
}

/* Gives up the names of removed cgroups in the oldest quarter of what still has them. */
static bool fold_oldest(struct db *db)
{
    uint64_t unfolded = db_run(db, "SELECT sum(length(counts) + 1) FROM periods WHERE NOT folded", "");
    if (unfolded == 0)
        return false;
    AUTO(marks_release) struct marks listed = mark_listed_series(db);
    uint64_t id, done = 0, from_ns = 0;
    while (done <= unfolded / 4 &&
           (id = db_run(db, "SELECT id FROM periods WHERE end_ns >= ? AND NOT folded ORDER BY end_ns", "i",
                        from_ns))) {
        from_ns = db_run(db, "SELECT end_ns FROM periods WHERE id = ?", "i", id);
        done += fold_period(db, id, &listed) + 1;
    }
    delete_unused_series(db);
    return done > 0;
}

/* Goes to well below the cap, so that this is rare. Whichever of counts and names takes more room gives way
 * first. */
static uint64_t make_room(struct db *db, uint64_t now_ns, uint64_t max_bytes)
{
    uint64_t dropped = 0, size;
    unsigned haste = 0;
    while ((size = rollup_file_bytes(db)) > max_bytes / 8 * 7) {
        uint64_t counts_size = db_run(db, "SELECT sum(length(counts) + 100) FROM periods", "");
        if ((counts_size < size / 2 || haste == HASTE_MAX) && fold_oldest(db))
            continue;
        if (counts_size < max_bytes / 8)
            break; /* it is the living cgroups that fill the file */
        if (haste < HASTE_MAX) {
            roll_up(db, now_ns, ++haste);
            continue;
        }
        uint64_t count = drop_periods(
            db, db_run(db, "SELECT end_ns FROM periods WHERE end_ns < ? ORDER BY end_ns", "i", now_ns));
        if (count == 0)
            break;
        dropped += count;
    }
    return dropped;
}

uint64_t rollup_run(struct db *db, const struct rollup_limits *limits)
{
    uint64_t now_ns = db_run(db, "SELECT end_ns FROM state", "");
    if (db_run(db, "SELECT doubt_ns FROM state", "") == 0) {
        roll_up(db, now_ns, 0);
        if (now_ns > limits->max_age_ns)
            drop_periods(db, now_ns - limits->max_age_ns);
    }
    return rollup_file_bytes(db) > limits->max_bytes ? make_room(db, now_ns, limits->max_bytes) : 0;
}
