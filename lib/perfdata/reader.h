/*
 * Reads perf.data as perf and simpleperf write it, in constant memory. Damage gives -EBADMSG and a reason
 * with its offset; a failed allocation gives -ENOMEM.
 */
#pragma once

#include "lib/base/basics.h"
#include "lib/base/reason.h"
#include "lib/perfdata/format.h"
#include "lib/perfdata/records.h"

struct perfdata_reader;

/*
 * `fd` stays the caller's, and must stay open. Input that cannot seek is first copied to an unlinked file in
 * $TMPDIR or /var/tmp, so everything below works for pipes too.
 */
int perfdata_reader_open(int fd, struct perfdata_reader **reader, struct reason *reason);
void perfdata_reader_free(struct perfdata_reader *reader);
DEFINE_CLEANUP(struct perfdata_reader *, perfdata_reader_free)

/* There is at least one. Attrs are cut or padded with zeros to the size that we know. */
const struct perfdata_event *perfdata_reader_events(const struct perfdata_reader *reader, size_t *n_events);

/* Where a feature is; the size is 0 if the file lacks it. */
struct perfdata_section perfdata_reader_feature(const struct perfdata_reader *reader,
                                                enum perfdata_feature feature);

/* A feature that is one string, such as the architecture, cut to fit. Empty if the file lacks it. */
int perfdata_reader_text(const struct perfdata_reader *reader, enum perfdata_feature feature, char *text,
                         size_t size, struct reason *reason);

/* Reads exactly `size` bytes from anywhere in the file: trace, or a feature. Thread-safe. */
int perfdata_reader_read(const struct perfdata_reader *reader, uint64_t offset, void *bytes, size_t size,
                         struct reason *reason);

struct perfdata_item {
    const union perfdata_record *record; /* aligned and checked; valid until the cursor moves */
    uint64_t offset;                     /* of the record */
    const struct perfdata_event *event;  /* the first one if the record does not tell */
    struct perfdata_sample_id id;
    struct perfdata_section payload; /* an AUXTRACE record's trace, known to lie within the file */
};

/* A place among the records. A reader may have many, at 128 KiB each. */
struct perfdata_cursor;

int perfdata_cursor_new(const struct perfdata_reader *reader, struct perfdata_cursor **cursor);
void perfdata_cursor_free(struct perfdata_cursor *cursor);
DEFINE_CLEANUP(struct perfdata_cursor *, perfdata_cursor_free)

/* Returns 1 and the next record in file order, 0 at the end, or an error. Payloads are skipped unread. */
int perfdata_cursor_next(struct perfdata_cursor *cursor, struct perfdata_item *item, struct reason *reason);
