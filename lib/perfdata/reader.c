#include "lib/perfdata/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "lib/base/file.h"

#define EVENTS_MAX 16384
#define IDS_MAX (1 << 21)
#define WINDOW_SIZE (PERFDATA_RECORD_MAX + 1)

#define damaged(reason, offset, what)                                                                        \
    reason_set(reason, -EBADMSG, "damaged at offset %" PRIu64 ": %s", (uint64_t)(offset), what)

struct id_entry {
    uint64_t id;
    size_t event;
};

struct perfdata_reader {
    int fd, spool_fd;
    uint64_t file_size;
    struct perfdata_section data, features[PERFDATA_FEATURES];
    struct perfdata_event *events;
    size_t n_events, events_capacity;
    struct id_entry *ids; /* sorted; NULL until all events are known */
    size_t n_ids;
};

struct perfdata_cursor {
    const struct perfdata_reader *reader;
    uint64_t offset;
    struct perfdata_section cached; /* what the window holds */
    uint64_t window[WINDOW_SIZE / 8], aligned[WINDOW_SIZE / 8];
};

static int out_of_memory(struct reason *reason)
{
    return reason_set(reason, -ENOMEM, "out of memory");
}

static bool lies_within(struct perfdata_section section, uint64_t end)
{
    return section.offset <= end && section.size <= end - section.offset;
}

int perfdata_reader_read(const struct perfdata_reader *reader, uint64_t offset, void *bytes, size_t size,
                         struct reason *reason)
{
    for (size_t done = 0; done < size;) {
        bool inside = lies_within((struct perfdata_section){offset, size}, reader->file_size);
        ssize_t n = inside ? pread(reader->fd, (char *)bytes + done, size - done, (off_t)(offset + done)) : 0;
        if (n < 0)
            return reason_set(reason, negative_errno(), "cannot read at offset %" PRIu64 ": %m",
                              offset + done);
        if (n == 0)
            return damaged(reason, offset, "the file ends too early");
        done += (size_t)n;
    }
    return 0;
}

int perfdata_cursor_new(const struct perfdata_reader *reader, struct perfdata_cursor **cursor)
{
    struct perfdata_cursor *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return -ENOMEM;
    fresh->reader = reader;
    fresh->offset = reader->data.offset;
    fresh->cached = (struct perfdata_section){0};
    *cursor = fresh;
    return 0;
}

void perfdata_cursor_free(struct perfdata_cursor *cursor)
{
    free(cursor);
}

static uint64_t readable_end(const struct perfdata_reader *reader)
{
    return MIN(reader->data.offset + reader->data.size, reader->file_size);
}

/* Finds `size` bytes at the cursor, aligned. */
static int peek(struct perfdata_cursor *cursor, size_t size, const union perfdata_record **record,
                struct reason *reason)
{
    uint64_t offset = cursor->offset, end = readable_end(cursor->reader);
    if (!lies_within((struct perfdata_section){offset, size}, end))
        return damaged(reason, offset, "a record is cut short");

    if (offset < cursor->cached.offset || offset + size > cursor->cached.offset + cursor->cached.size) {
        size_t wanted = MIN(WINDOW_SIZE, end - offset);
        cursor->cached.size = 0;
        int r = perfdata_reader_read(cursor->reader, offset, cursor->window, wanted, reason);
        if (r < 0)
            return r;
        cursor->cached = (struct perfdata_section){offset, wanted};
    }
    size_t skipped = offset - cursor->cached.offset;
    const void *bytes = (const char *)cursor->window + skipped;
    *record = skipped % 8 ? memcpy(cursor->aligned, bytes, size) : bytes;
    return 0;
}

static int compare_ids(const void *left, const void *right)
{
    const struct id_entry *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static const struct perfdata_event *event_of(const struct perfdata_reader *reader,
                                             const union perfdata_record *record)
{
    if (!reader->ids || reader->n_events == 1)
        return reader->events;
    struct id_entry key = {perfdata_record_id(&reader->events[0].attr, record)};
    const struct id_entry *entry = bsearch(&key, reader->ids, reader->n_ids, sizeof key, compare_ids);
    return &reader->events[entry ? entry->event : 0];
}

static uint64_t payload_size(const union perfdata_record *record)
{
    uint32_t size = 0;
    if (record->header.type == PERFDATA_RECORD_TRACING_DATA)
        memcpy(&size, &record->header + 1, sizeof size);
    return record->header.type == PERFDATA_RECORD_AUXTRACE ? record->auxtrace.size : size;
}

int perfdata_cursor_next(struct perfdata_cursor *cursor, struct perfdata_item *item, struct reason *reason)
{
    const struct perfdata_reader *reader = cursor->reader;
    struct perfdata_item found = {.offset = cursor->offset};
    if (found.offset >= reader->data.offset + reader->data.size)
        return 0;

    int r = peek(cursor, sizeof found.record->header, &found.record, reason);
    if (r < 0)
        return r;
    size_t size = found.record->header.size;
    if (size < sizeof found.record->header)
        return damaged(reason, found.offset, "a record is smaller than its header");
    r = peek(cursor, size, &found.record, reason);
    if (r < 0)
        return r;

    uint32_t type = found.record->header.type;
    if (type == PERFDATA_RECORD_COMPRESSED || type == PERFDATA_RECORD_COMPRESSED2)
        return reason_set(reason, -ENOTSUP,
                          "the records from offset %" PRIu64
                          " on are compressed: unpack them with perf inject",
                          found.offset);
    found.event = event_of(reader, found.record);
    if (perfdata_parse_record(reader->ids ? &found.event->attr : NULL, found.record, &found.id) < 0)
        return damaged(reason, found.offset, "a record is too short for its type");
    found.payload = (struct perfdata_section){found.offset + size, payload_size(found.record)};
    if (!lies_within(found.payload, readable_end(reader)))
        return damaged(reason, found.offset, "a record's trace is cut short");

    cursor->offset = found.payload.offset + found.payload.size;
    *item = found;
    return 1;
}

static int add_event(struct perfdata_reader *reader, struct perfdata_section attr,
                     struct perfdata_section ids, struct reason *reason)
{
    if (!lies_within(ids, reader->file_size))
        return damaged(reason, attr.offset, "an event's ids lie outside the file");
    if (reader->n_events == EVENTS_MAX || ids.size / 8 > IDS_MAX - reader->n_ids)
        return damaged(reason, attr.offset, "there are too many events");
    if (array_reserve(&reader->events, &reader->events_capacity, reader->n_events + 1,
                      sizeof *reader->events) < 0)
        return out_of_memory(reason);

    struct perfdata_event *event = &reader->events[reader->n_events++];
    *event = (struct perfdata_event){.n_ids = ids.size / 8};
    reader->n_ids += event->n_ids;
    event->ids = calloc(event->n_ids + 1, 8);
    if (!event->ids)
        return out_of_memory(reason);
    int r =
        perfdata_reader_read(reader, attr.offset, &event->attr, MIN(attr.size, sizeof event->attr), reason);
    if (r < 0)
        return r;
    event->attr.size = sizeof event->attr;
    return perfdata_reader_read(reader, ids.offset, event->ids, event->n_ids * 8, reason);
}

static int note_piped_record(struct perfdata_reader *reader, const struct perfdata_item *item,
                             struct reason *reason)
{
    const union perfdata_record *record = item->record;
    uint64_t body = item->offset + sizeof record->header, size = record->header.size - sizeof record->header;

    if (record->header.type == PERFDATA_RECORD_TRACING_DATA)
        reader->features[PERFDATA_FEATURE_TRACING_DATA] = item->payload;
    if (record->header.type == PERFDATA_RECORD_FEATURE && record->number.value < PERFDATA_FEATURES)
        reader->features[record->number.value] = (struct perfdata_section){body + 8, size - 8};
    if (record->header.type != PERFDATA_RECORD_ATTR)
        return 0;

    uint64_t attr_size = record->number.value >> 32 ?: PERF_ATTR_SIZE_VER0;
    if (attr_size < PERF_ATTR_SIZE_VER0 || attr_size > size)
        return damaged(reason, item->offset, "an attr has an impossible size");
    return add_event(reader, (struct perfdata_section){body, attr_size},
                     (struct perfdata_section){body + attr_size, size - attr_size}, reason);
}

static int read_piped_header(struct perfdata_reader *reader, struct reason *reason)
{
    reader->data =
        (struct perfdata_section){PERFDATA_PIPE_HEADER_SIZE, reader->file_size - PERFDATA_PIPE_HEADER_SIZE};
    AUTO(perfdata_cursor_freep) struct perfdata_cursor *cursor = NULL;
    if (perfdata_cursor_new(reader, &cursor) < 0)
        return out_of_memory(reason);

    struct perfdata_item item;
    int r;
    while ((r = perfdata_cursor_next(cursor, &item, reason)) > 0) {
        r = note_piped_record(reader, &item, reason);
        if (r < 0)
            return r;
    }
    /* The caller's own cursor will meet the damage, after the good records. */
    return r == -EBADMSG && reader->n_events ? 0 : r;
}

static int read_attrs(struct perfdata_reader *reader, const struct perfdata_file_header *header,
                      struct reason *reason)
{
    struct perfdata_section ids;
    if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof ids || header->attrs.size % header->attr_size)
        return damaged(reason, offsetof(struct perfdata_file_header, attr_size),
                       "an attr has an impossible size");
    if (!lies_within(header->attrs, reader->file_size))
        return damaged(reason, offsetof(struct perfdata_file_header, attrs),
                       "the attrs lie outside the file");

    for (uint64_t at = 0; at < header->attrs.size; at += header->attr_size) {
        struct perfdata_section attr = {header->attrs.offset + at, header->attr_size - sizeof ids};
        int r = perfdata_reader_read(reader, attr.offset + attr.size, &ids, sizeof ids, reason);
        if (r == 0)
            r = add_event(reader, attr, ids, reason);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_feature_table(struct perfdata_reader *reader, const uint64_t *bits, struct reason *reason)
{
    uint64_t offset = reader->data.offset + reader->data.size;
    for (size_t i = 0; i < PERFDATA_FEATURES; i++) {
        if (!(bits[i / 64] >> i % 64 & 1))
            continue;
        int r =
            perfdata_reader_read(reader, offset, &reader->features[i], sizeof reader->features[i], reason);
        if (r < 0)
            return r;
        if (!lies_within(reader->features[i], reader->file_size))
            return damaged(reason, offset, "a feature lies outside the file");
        offset += sizeof reader->features[i];
    }
    return 0;
}

static int read_header(struct perfdata_reader *reader, struct reason *reason)
{
    struct perfdata_file_header header = {0};
    int r = perfdata_reader_read(reader, 0, &header, MIN(sizeof header, reader->file_size), reason);
    if (r < 0)
        return r;
    if (header.magic == __builtin_bswap64(PERFDATA_MAGIC))
        return reason_set(reason, -ENOTSUP, "it was recorded on a big-endian host");
    if (header.magic != PERFDATA_MAGIC)
        return reason_set(reason, -EBADMSG, "not a perf.data file: there is no PERFILE2 at offset 0");
    if (header.size == PERFDATA_PIPE_HEADER_SIZE && reader->file_size >= header.size)
        return read_piped_header(reader, reason);
    if (header.size < sizeof header || header.size > reader->file_size)
        return damaged(reason, offsetof(struct perfdata_file_header, size), "the header is cut short");
    if (header.data.offset > reader->file_size || !lies_within(header.data, INT64_MAX))
        return damaged(reason, offsetof(struct perfdata_file_header, data),
                       "the records lie outside the file");

    r = read_attrs(reader, &header, reason);
    if (r < 0)
        return r;
    /* A recorder that was killed leaves the size at 0. Such a file, like a cut one, has records but no
     * features. */
    reader->data = header.data;
    if (header.data.size == 0)
        reader->data.size = reader->file_size - header.data.offset;
    else if (lies_within(header.data, reader->file_size))
        return read_feature_table(reader, header.features, reason);
    return 0;
}

static int index_ids(struct perfdata_reader *reader, struct reason *reason)
{
    if (reader->n_events == 0)
        return damaged(reason, PERFDATA_PIPE_HEADER_SIZE, "the file names no event");
    struct id_entry *entry = reader->ids = calloc(reader->n_ids + 1, sizeof *entry);
    if (!entry)
        return out_of_memory(reason);
    for (size_t i = 0; i < reader->n_events; i++)
        for (size_t j = 0; j < reader->events[i].n_ids; j++)
            *entry++ = (struct id_entry){reader->events[i].ids[j], i};
    qsort(reader->ids, reader->n_ids, sizeof *entry, compare_ids);
    return 0;
}

static int spool(struct perfdata_reader *reader, struct reason *reason)
{
    const char *folder = getenv("TMPDIR") ?: "/var/tmp";
    AUTO(freep) char *bytes = malloc(WINDOW_SIZE);
    if (!bytes)
        return out_of_memory(reason);
    reader->spool_fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (reader->spool_fd < 0)
        return reason_set(reason, negative_errno(), "cannot keep piped input in %s: %m", folder);

    for (ssize_t n; (n = read(reader->fd, bytes, WINDOW_SIZE)) != 0; reader->file_size += (uint64_t)n) {
        if (n < 0)
            return reason_set(reason, negative_errno(), "cannot read: %m");
        int r = file_write_all(reader->spool_fd, bytes, (size_t)n);
        if (r < 0)
            return reason_set(reason, r, "cannot keep piped input in %s: %m", folder);
    }
    reader->fd = reader->spool_fd;
    return 0;
}

int perfdata_reader_open(int fd, struct perfdata_reader **reader, struct reason *reason)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return reason_set(reason, negative_errno(), "cannot read: %m");
    AUTO(perfdata_reader_freep) struct perfdata_reader *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return out_of_memory(reason);
    fresh->fd = fd;
    fresh->spool_fd = -1;

    int r = 0;
    if (S_ISREG(status.st_mode))
        fresh->file_size = (uint64_t)status.st_size;
    else
        r = spool(fresh, reason);
    if (r == 0)
        r = read_header(fresh, reason);
    if (r == 0)
        r = index_ids(fresh, reason);
    if (r == 0)
        *reader = TAKE(fresh);
    return r;
}

void perfdata_reader_free(struct perfdata_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->n_events; i++)
        free(reader->events[i].ids);
    free(reader->events);
    free(reader->ids);
    closep(&reader->spool_fd);
    free(reader);
}

const struct perfdata_event *perfdata_reader_events(const struct perfdata_reader *reader, size_t *n_events)
{
    *n_events = reader->n_events;
    return reader->events;
}

struct perfdata_section perfdata_reader_feature(const struct perfdata_reader *reader,
                                                enum perfdata_feature feature)
{
    return reader->features[feature];
}

int perfdata_reader_text(const struct perfdata_reader *reader, enum perfdata_feature feature, char *text,
                         size_t size, struct reason *reason)
{
    struct perfdata_section section = reader->features[feature];
    size_t length = section.size > sizeof(uint32_t) ? MIN(section.size - sizeof(uint32_t), size - 1) : 0;
    text[length] = '\0';
    return perfdata_reader_read(reader, section.offset + sizeof(uint32_t), text, length, reason);
}
