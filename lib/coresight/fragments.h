/*
 * A fragment is what one trace unit wrote between a start and a stop, which an AUX record reports. They are
 * handed out in the order of those records' times, and every byte of trace is in just one for each unit.
 */
#pragma once

#include "lib/coresight/gap.h"
#include "lib/coresight/recording.h"

struct fragment {
    const struct stream *stream; /* NULL if the file has none of the bytes */
    uint64_t start, end;
    const struct unit *unit;
    int32_t pid, tid; /* -1 if only context ids can tell */
    uint64_t number, stamp, time_ns;
    bool formatted;
    bool shared;     /* an earlier fragment has the same frames, for another unit */
    bool unreported; /* no AUX record is about it, so it may be mere padding */
    enum gap before, after;
    struct fragment *next; /* the holder's */
};

struct fragments;

/* NULL if out of memory. */
struct fragments *fragments_new(const struct recording *recording);
void fragments_free(struct fragments *fragments);
DEFINE_CLEANUP(struct fragments *, fragments_free)

/* Returns 1 and a fragment for the caller to free, or 0 at the end. */
int fragments_next(struct fragments *fragments, struct fragment **fragment, struct reason *reason);
