/*
 * Reads one unit's bytes of a fragment, a little at a time. libopencsd's own deformatter feeds all units at
 * once, so no unit could wait for another's timestamps, and each would need a decoder before it had data.
 */
#pragma once

#include "lib/coresight/fragments.h"

#define SOURCE_BLOCK_SIZE 16384
#define SOURCE_CHUNK_SIZE 512
#define TRACE_ID_LIMIT 0x70 /* it and those above, like 0, belong to no unit */

struct source {
    const struct recording *recording;
    const struct fragment *fragment;
    uint64_t position;   /* in the stream, of the next block */
    uint64_t bytes_read; /* ever, but for shared fragments */
    uint8_t trace_id;    /* of the bytes in hand */
    size_t used, size;
    uint8_t block[SOURCE_BLOCK_SIZE];
};

struct chunk {
    enum gap gap; /* before the bytes */
    size_t size;
    uint8_t bytes[SOURCE_CHUNK_SIZE];
};

struct trace_ids {
    size_t count;
    uint8_t ids[TRACE_ID_LIMIT];
};

void source_start(struct source *source, const struct recording *recording, const struct fragment *fragment);

/* Returns 1 and a chunk, which may be empty, or 0 at the end. */
int source_read(struct source *source, struct chunk *chunk, struct reason *reason);

/* Lists the ids in a fragment's frames, in the order in which they appear. */
int source_scan(struct source *source, const struct recording *recording, const struct fragment *fragment,
                struct trace_ids *ids, struct reason *reason);
