/*
 * Puts build ids into MMAP2 records. perfd-parse reads the files, and calls block. One thread at a time may
 * use an identifier.
 */
#pragma once

#include "daemon/profile/code/parser.h"
#include "daemon/record/mapped.h"
#include "lib/base/map.h"

/* Zeroed is empty. */
struct identifier {
    const struct perf_event_attr *attr; /* of the event that reports mappings */
    struct mapped_finder finder;
    struct parser parser;
    struct map versions; /* the build id of each version of a file */
    struct map batch;    /* spares a search for each start of the same program */
    uint64_t n_questions;
    int error; /* why some file's id is missing, though the file was found */
};

void identifier_release(struct identifier *identifier);

/*
 * Appends the record with its file's build id, if that has one. If the file is no longer to be found, the
 * path gets " (deleted)", so that no reader takes another file for it. Suits drain.add_mapping.
 */
void identifier_add_mapping(void *context, const union perfdata_record *record, bool first,
                            struct buffer *out);
