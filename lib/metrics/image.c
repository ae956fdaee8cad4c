#include "lib/metrics/image.h"

#define IMAGE_VERSION UINT64_C(0x7365726965730002)

/* A byte before each part. The image is written at every scrape, and most parts are empty or alike. */
enum part_form {
    PART_ZERO,
    PART_AGAIN, /* as the last full one */
    PART_FULL,
};

struct reader {
    const char *at, *end;
    bool failed;
    size_t n_events;
    int columns[SNAPSHOT_EVENTS_MAX]; /* where each of the image's events goes, or -1 */
};

static void put_number(struct buffer *out, uint64_t value)
{
    buffer_add(out, &value, sizeof value);
}

static void put_text(struct buffer *out, const char *text)
{
    buffer_add(out, text ?: "", strlen(text ?: "") + 1);
}

static void put_values(struct buffer *out, const struct series_table *table, const uint64_t *values,
                       size_t parts)
{
    static const uint64_t zeros[SNAPSHOT_EVENTS_MAX];
    size_t size = table->n_events * sizeof *values;
    for (const uint64_t *last = zeros; parts-- > 0; values += table->n_events)
        if (memcmp(values, last, size) == 0)
            buffer_add_char(out, PART_AGAIN);
        else if (memcmp(values, zeros, size) == 0)
            buffer_add_char(out, PART_ZERO);
        else {
            buffer_add_char(out, PART_FULL);
            buffer_add(out, last = values, size);
        }
}

void image_write(const struct series_table *table, struct buffer *out)
{
    put_number(out, IMAGE_VERSION);
    put_number(out, table->epoch);
    put_number(out, table->n_events);
    for (size_t i = 0; i < table->n_events; i++) {
        put_text(out, table->columns[i].name);
        put_number(out, table->columns[i].generation);
    }
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++) {
        put_number(out, map_size(&table->series[kind]));
        for (struct map_entry *entry = table->series[kind].head; entry; entry = map_next(entry)) {
            const struct series *series = map_value(entry);
            put_text(out, series->key);
            put_text(out, series->names);
            put_text(out, series->cadvisor);
            put_number(out, series->holders > 0 ? 0 : series->released_ns);
            put_values(out, table, series->values, series_parts(kind));
            put_number(out, series->context ? sizeof *series->context : 0);
            if (series->context)
                buffer_add(out, series->context, sizeof *series->context);
        }
    }
    put_number(out, map_size(&table->accounts));
    for (struct map_entry *entry = table->accounts.head; entry; entry = map_next(entry)) {
        const struct account *account = map_value(entry);
        put_number(out, account->id);
        put_number(out, account->parent_id);
        put_values(out, table, account->charged, ACCOUNT_PARTS);
    }
}

static const char *take(struct reader *reader, size_t size)
{
    reader->failed |= size > (size_t)(reader->end - reader->at);
    return reader->failed ? NULL : (reader->at += size) - size;
}

static uint64_t take_number(struct reader *reader)
{
    uint64_t value = 0;
    const char *bytes = take(reader, sizeof value);
    if (bytes)
        memcpy(&value, bytes, sizeof value);
    return value;
}

static const char *take_text(struct reader *reader)
{
    return take(reader, strnlen(reader->at, (size_t)(reader->end - reader->at)) + 1) ?: "";
}

static void take_values(struct reader *reader, const struct series_table *table, uint64_t *values,
                        size_t parts)
{
    uint64_t last[SNAPSHOT_EVENTS_MAX] = {0};
    for (size_t part = 0; part < parts; part++) {
        const char *form = take(reader, 1);
        for (size_t i = 0; form && *form != PART_ZERO && i < reader->n_events; i++) {
            if (*form == PART_FULL)
                last[i] = take_number(reader);
            if (reader->columns[i] >= 0)
                values[part * table->n_events + (size_t)reader->columns[i]] = last[i];
        }
    }
}

static void take_labels(struct reader *reader, char **field)
{
    const char *text = take_text(reader);
    free(*field);
    *field = *text ? strdup(text) : NULL;
}

static int take_series(struct reader *reader, struct series_table *table, enum series_kind kind,
                       uint64_t now_ns)
{
    struct series *series = series_get(table, kind, take_text(reader));
    if (!series)
        return -ENOMEM;
    take_labels(reader, &series->names);
    take_labels(reader, &series->cadvisor);
    series->released_ns = take_number(reader) ?: now_ns;
    take_values(reader, table, series->values, series_parts(kind));
    size_t size = take_number(reader);
    const char *context = take(reader, size);
    if (context && size == sizeof *series->context && !series->context && (series->context = malloc(size)))
        memcpy(series->context, context, size);
    return 0;
}

static int take_table(struct reader *reader, struct series_table *table, const struct snapshot *snapshot)
{
    if (take_number(reader) != IMAGE_VERSION)
        return -EBADMSG;
    if (take_number(reader) != snapshot->epoch)
        return 0;
    reader->n_events = take_number(reader);
    if (reader->n_events > SNAPSHOT_EVENTS_MAX)
        return -EBADMSG;
    for (size_t i = 0; i < reader->n_events; i++) {
        int column = snapshot_find_event(snapshot, take_text(reader));
        uint64_t generation = take_number(reader);
        reader->columns[i] = column >= 0 && snapshot->events[column].generation == generation ? column : -1;
    }
    for (enum series_kind kind = 0; kind < SERIES_KINDS; kind++)
        for (uint64_t left = take_number(reader); left > 0 && !reader->failed; left--)
            if (take_series(reader, table, kind, snapshot->monotonic_ns) < 0)
                return -ENOMEM;
    for (uint64_t left = take_number(reader); left > 0 && !reader->failed; left--) {
        struct account *account = series_account(table, take_number(reader));
        if (!account)
            return -ENOMEM;
        account->parent_id = take_number(reader);
        take_values(reader, table, account->charged, ACCOUNT_PARTS);
    }
    return reader->failed ? -EBADMSG : 0;
}

static void reset(struct series_table *table, const struct snapshot *snapshot)
{
    series_clear(table);
    series_set_events(table, snapshot);
}

int image_read(struct series_table *table, const struct snapshot *snapshot, const char *bytes, size_t size)
{
    reset(table, snapshot);
    int r = take_table(&(struct reader){bytes, bytes + size}, table, snapshot);
    if (r < 0)
        reset(table, snapshot);
    return r;
}
