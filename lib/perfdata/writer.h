/* Writes perf.data. Every call may block. A file is readable after each call, also after one that failed. */
#pragma once

#include <sys/uio.h>

#include "lib/base/basics.h"
#include "lib/perfdata/format.h"
#include "lib/perfdata/records.h"

#define PERFDATA_WRITTEN_FEATURES PERFDATA_FEATURE_AUXTRACE

/* What a file says about its records. */
struct perfdata_description {
    const struct perfdata_event *events;
    size_t n_events;
    /* Empty ones are left out. The writer adds the events' names and the AUXTRACE index. */
    struct buffer features[PERFDATA_WRITTEN_FEATURES];
};

/* Frees the features. */
void perfdata_description_release(struct perfdata_description *description);

/* Features are made of these. */
void perfdata_add_u32(struct buffer *out, uint32_t value);
void perfdata_add_u64(struct buffer *out, uint64_t value);
void perfdata_add_string(struct buffer *out, const char *text);

struct perfdata_output {
    int fd;    /* stays the caller's; an empty file that can seek, unless `pipe` */
    bool pipe; /* the piped format */
    /* Called when a non-blocking fd is full. Returns 0 to try again, or an error. May be NULL. */
    int (*wait)(void *context);
    void *context;
};

struct perfdata_writer;

/* Writes the header. -E2BIG if an event has more ids than the piped format can carry. */
int perfdata_writer_new(const struct perfdata_output *output, const struct perfdata_description *description,
                        struct perfdata_writer **writer);
void perfdata_writer_free(struct perfdata_writer *writer);
DEFINE_CLEANUP(struct perfdata_writer *, perfdata_writer_free)

#define PERFDATA_PARTS_MAX 4

/* Appends parts that add up to whole records. If that fails, a file keeps none of them. */
int perfdata_writer_add(struct perfdata_writer *writer, const struct iovec *parts, size_t n_parts);

/* The same for one buffer; -ENOMEM if it has failed. */
int perfdata_writer_add_buffer(struct perfdata_writer *writer, const struct buffer *records);

/* Appends an AUXTRACE record with one or two parts of trace. Sets the record's header and size. */
int perfdata_writer_add_trace(struct perfdata_writer *writer, struct perfdata_auxtrace record,
                              const struct iovec *parts, size_t n_parts);

/* The bytes of records so far. */
uint64_t perfdata_writer_size(const struct perfdata_writer *writer);

/* Writes the AUXTRACE index, if there is trace. Add nothing after it. */
int perfdata_writer_finish(struct perfdata_writer *writer);
