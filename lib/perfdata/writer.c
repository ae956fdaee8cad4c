/*
 * A file is laid out as header, ids, attrs, features, records, table of features. Only the small table has to
 * follow the records, and each append carries it along. So a full disk costs no feature.
 */
#include "lib/perfdata/writer.h"

struct perfdata_writer {
    struct perfdata_output output;
    struct perfdata_file_header header;
    struct perfdata_section table[PERFDATA_WRITTEN_FEATURES + 1];
    size_t n_features;
    struct buffer index; /* the section of each AUXTRACE record */
};

void perfdata_description_release(struct perfdata_description *description)
{
    for (size_t i = 0; i < ARRAY_SIZE(description->features); i++)
        buffer_release(&description->features[i]);
}

void perfdata_add_u32(struct buffer *out, uint32_t value)
{
    buffer_add(out, &value, sizeof value);
}

void perfdata_add_u64(struct buffer *out, uint64_t value)
{
    buffer_add(out, &value, sizeof value);
}

static void add_padded(struct buffer *out, const void *bytes, size_t size)
{
    buffer_add(out, bytes, size);
    buffer_add(out, &(uint64_t){0}, -size % 8);
}

void perfdata_add_string(struct buffer *out, const char *text)
{
    size_t size = strlen(text) + 1;
    perfdata_add_u32(out, roundup(size, 8));
    add_padded(out, text, size);
}

/* Uses up `parts`. An offset of -1 is the fd's own position. */
static int write_parts(const struct perfdata_output *output, struct iovec *parts, size_t n_parts,
                       off_t offset)
{
    while (n_parts > 0) {
        ssize_t n = offset < 0 ? writev(output->fd, parts, (int)n_parts)
                               : pwritev(output->fd, parts, (int)n_parts, offset);
        if (n < 0) {
            int r = errno == EAGAIN && output->wait ? output->wait(output->context) : negative_errno();
            if (r < 0 && r != -EINTR)
                return r;
            continue;
        }
        offset += offset < 0 ? 0 : n;
        for (; n_parts > 0 && (size_t)n >= parts->iov_len; parts++, n_parts--)
            n -= (ssize_t)parts->iov_len;
        if (n_parts > 0)
            *parts = (struct iovec){(char *)parts->iov_base + n, parts->iov_len - (size_t)n};
    }
    return 0;
}

static int write_bytes(const struct perfdata_writer *writer, const void *bytes, size_t size, off_t offset)
{
    return write_parts(&writer->output, &(struct iovec){(void *)bytes, size}, 1, offset);
}

static void add_attr(struct buffer *out, const struct perfdata_event *event)
{
    struct perf_event_attr attr = event->attr;
    attr.size = sizeof attr;
    buffer_add(out, &attr, sizeof attr);
}

static void add_ids(struct buffer *out, const struct perfdata_event *event)
{
    if (event->n_ids)
        buffer_add(out, event->ids, event->n_ids * sizeof *event->ids);
}

static void describe_events(struct buffer *out, const struct perfdata_description *description, bool with_ids)
{
    perfdata_add_u32(out, description->n_events);
    perfdata_add_u32(out, sizeof(struct perf_event_attr));
    for (size_t i = 0; i < description->n_events; i++) {
        const struct perfdata_event *event = &description->events[i];
        add_attr(out, event);
        perfdata_add_u32(out, with_ids ? event->n_ids : 0);
        perfdata_add_string(out, event->name ?: "unnamed");
        if (with_ids)
            add_ids(out, event);
    }
}

static int begin_record(struct buffer *out, uint32_t type, size_t body_size)
{
    struct perf_event_header header = {.type = type, .size = sizeof header + roundup(body_size, 8)};
    buffer_add(out, &header, sizeof header);
    return header.size >= sizeof header + body_size ? 0 : -E2BIG;
}

static int lay_out_pipe(struct buffer *out, const struct perfdata_description *description)
{
    perfdata_add_u64(out, PERFDATA_MAGIC);
    perfdata_add_u64(out, PERFDATA_PIPE_HEADER_SIZE);
    for (size_t i = 0; i < description->n_events; i++) {
        const struct perfdata_event *event = &description->events[i];
        if (begin_record(out, PERFDATA_RECORD_ATTR, sizeof event->attr + event->n_ids * sizeof *event->ids) <
            0)
            return -E2BIG;
        add_attr(out, event);
        add_ids(out, event);
    }
    for (size_t i = 0; i < ARRAY_SIZE(description->features); i++) {
        const struct buffer *feature = &description->features[i];
        bool tracing = i == PERFDATA_FEATURE_TRACING_DATA;
        if (feature->size == 0 || (!tracing && feature->size > PERFDATA_RECORD_MAX - 32))
            continue;
        begin_record(out, tracing ? PERFDATA_RECORD_TRACING_DATA : PERFDATA_RECORD_FEATURE,
                     tracing ? 8 : 8 + feature->size);
        perfdata_add_u64(out, tracing ? roundup(feature->size, 8) : i);
        add_padded(out, feature->data, feature->size);
    }
    return 0;
}

static void lay_out_file(struct perfdata_writer *writer, struct buffer *out,
                         const struct perfdata_description *description)
{
    struct perfdata_file_header *header = &writer->header;
    *header = (struct perfdata_file_header){PERFDATA_MAGIC, sizeof *header,
                                            sizeof(struct perf_event_attr) + sizeof(struct perfdata_section)};
    buffer_add(out, header, sizeof *header);

    struct perfdata_section ids = {out->size};
    for (size_t i = 0; i < description->n_events; i++)
        add_ids(out, &description->events[i]);
    header->attrs = (struct perfdata_section){out->size, description->n_events * header->attr_size};
    for (size_t i = 0; i < description->n_events; i++) {
        ids =
            (struct perfdata_section){ids.offset + ids.size, description->events[i].n_ids * sizeof(uint64_t)};
        add_attr(out, &description->events[i]);
        buffer_add(out, &ids, sizeof ids);
    }

    for (size_t i = 0; i < ARRAY_SIZE(description->features); i++) {
        const struct buffer *feature = &description->features[i];
        if (feature->size == 0)
            continue;
        header->features[0] |= UINT64_C(1) << i;
        writer->table[writer->n_features++] = (struct perfdata_section){out->size, feature->size};
        add_padded(out, feature->data, feature->size);
    }
    header->data.offset = out->size;
    buffer_add(out, writer->table, writer->n_features * sizeof *writer->table);
    if (!out->failed)
        memcpy(out->data, header, sizeof *header);
}

int perfdata_writer_new(const struct perfdata_output *output, const struct perfdata_description *description,
                        struct perfdata_writer **writer)
{
    AUTO(perfdata_writer_freep) struct perfdata_writer *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return -ENOMEM;
    fresh->output = *output;

    AUTO(buffer_release) struct buffer names = {0};
    describe_events(&names, description, !output->pipe);
    struct perfdata_description whole = *description;
    whole.features[PERFDATA_FEATURE_EVENT_DESC] = names;
    for (size_t i = 0; i < ARRAY_SIZE(whole.features); i++)
        if (whole.features[i].failed)
            return -ENOMEM;

    AUTO(buffer_release) struct buffer start = {0};
    int r = 0;
    if (output->pipe)
        r = lay_out_pipe(&start, &whole);
    else
        lay_out_file(fresh, &start, &whole);
    if (r == 0)
        r = start.failed ? -ENOMEM : write_bytes(fresh, start.data, start.size, output->pipe ? -1 : 0);
    if (r == 0)
        *writer = TAKE(fresh);
    return r;
}

void perfdata_writer_free(struct perfdata_writer *writer)
{
    if (writer)
        buffer_release(&writer->index);
    free(writer);
}

static off_t data_end(const struct perfdata_writer *writer)
{
    return (off_t)(writer->header.data.offset + writer->header.data.size);
}

static size_t table_size(const struct perfdata_writer *writer)
{
    return writer->n_features * sizeof *writer->table;
}

/* Puts the table back after the records, where it had room before, and drops what follows. */
static void restore(struct perfdata_writer *writer)
{
    if (ftruncate(writer->output.fd, data_end(writer) + (off_t)table_size(writer)) < 0 ||
        write_bytes(writer, writer->table, table_size(writer), data_end(writer)) < 0)
        writer->header.features[0] = writer->n_features = 0;
    write_bytes(writer, &writer->header, sizeof writer->header, 0);
}

static int append_to_file(struct perfdata_writer *writer, struct iovec *parts, size_t n_parts, size_t size)
{
    /* While the table is being overwritten, the header must not lead to it. */
    int r = write_bytes(writer, &(uint64_t){0}, sizeof(uint64_t),
                        offsetof(struct perfdata_file_header, features));
    if (r < 0)
        return r;
    parts[n_parts++] = (struct iovec){writer->table, table_size(writer)};
    r = write_parts(&writer->output, parts, n_parts, data_end(writer));
    if (r < 0) {
        restore(writer);
        return r;
    }
    writer->header.data.size += size;
    return write_bytes(writer, &writer->header, sizeof writer->header, 0);
}

static int append_to_pipe(struct perfdata_writer *writer, struct iovec *parts, size_t n_parts, size_t size)
{
    /* The piped format may have been redirected to a file, which can take back half a record. */
    off_t start = lseek(writer->output.fd, 0, SEEK_CUR);
    int r = write_parts(&writer->output, parts, n_parts, -1);
    if (r == 0)
        writer->header.data.size += size;
    else if (start > 0 && ftruncate(writer->output.fd, start) == 0)
        lseek(writer->output.fd, start, SEEK_SET);
    return r;
}

int perfdata_writer_add(struct perfdata_writer *writer, const struct iovec *parts, size_t n_parts)
{
    struct iovec left[PERFDATA_PARTS_MAX + 1];
    size_t size = 0;
    if (n_parts > PERFDATA_PARTS_MAX)
        return -EINVAL;
    for (size_t i = 0; i < n_parts; i++) {
        left[i] = parts[i];
        size += parts[i].iov_len;
    }
    if (size == 0)
        return 0;
    return (writer->output.pipe ? append_to_pipe : append_to_file)(writer, left, n_parts, size);
}

int perfdata_writer_add_buffer(struct perfdata_writer *writer, const struct buffer *records)
{
    return records->failed ? -ENOMEM
                           : perfdata_writer_add(writer, &(struct iovec){records->data, records->size}, 1);
}

int perfdata_writer_add_trace(struct perfdata_writer *writer, struct perfdata_auxtrace record,
                              const struct iovec *parts, size_t n_parts)
{
    struct perfdata_section entry = {(uint64_t)data_end(writer), sizeof record};
    if (n_parts < 1 || n_parts > 2)
        return -EINVAL;
    if (!buffer_reserve(&writer->index, sizeof entry))
        return -ENOMEM;

    uint64_t zeros = 0;
    struct iovec second = n_parts > 1 ? parts[1] : (struct iovec){0};
    size_t size = parts[0].iov_len + second.iov_len;
    record.header = (struct perf_event_header){.type = PERFDATA_RECORD_AUXTRACE, .size = sizeof record};
    record.size = roundup(size, 8);
    struct iovec whole[] = {{&record, sizeof record}, parts[0], second, {&zeros, record.size - size}};
    int r = perfdata_writer_add(writer, whole, ARRAY_SIZE(whole));
    if (r == 0 && !writer->output.pipe)
        buffer_add(&writer->index, &entry, sizeof entry);
    return r;
}

uint64_t perfdata_writer_size(const struct perfdata_writer *writer)
{
    return writer->header.data.size;
}

int perfdata_writer_finish(struct perfdata_writer *writer)
{
    if (writer->index.size == 0)
        return 0;

    uint64_t n_entries = writer->index.size / sizeof(struct perfdata_section);
    off_t offset = data_end(writer) + (off_t)table_size(writer);
    struct perfdata_section section = {(uint64_t)offset + sizeof section,
                                       sizeof n_entries + writer->index.size};
    struct iovec parts[] = {
        {&section, sizeof section}, {&n_entries, sizeof n_entries}, {writer->index.data, writer->index.size}};
    int r = write_parts(&writer->output, parts, ARRAY_SIZE(parts), offset);
    if (r < 0) {
        restore(writer);
        return r;
    }
    struct perfdata_file_header header = writer->header;
    header.features[0] |= UINT64_C(1) << PERFDATA_FEATURE_AUXTRACE;
    return write_bytes(writer, &header, sizeof header, 0);
}
