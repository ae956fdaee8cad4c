/* The thread that writes a recording straight from its rings, so that the loop waits for no disk or pipe. */
#pragma once

#include "daemon/record/source.h"

struct recorder;

/* From the loop to the thread. */
enum recorder_order {
    RECORDER_DRAIN = 0,
    RECORDER_SNAPSHOT = 1 << 0,
    RECORDER_FINISH = 1 << 1,
    RECORDER_HURRY = 1 << 2, /* gives a pipe's reader one more second */
};

/* From the thread to the loop. */
enum recorder_news {
    RECORDER_READY = 1 << 0,
    RECORDER_SNAPSHOT_TAKEN = 1 << 1, /* only if files are not switched */
    RECORDER_WANTS_FILE = 1 << 2,     /* it goes on with the old one until recorder_switch() */
    RECORDER_SWITCHED = 1 << 3,
    RECORDER_TRACE_DRAINED = 1 << 4,
    RECORDER_ENDED = 1 << 5, /* as ordered, or by a failure */
    RECORDER_MAPPINGS_HIDDEN = 1 << 6,
};

struct recorder_result {
    int error;
    uint64_t bytes; /* of records, in all files */
};

/* Takes over `output_fd`. Until recorder_join(), the source's rings, tallies and pids are the thread's. */
int recorder_start(struct source *source, const struct record_request *request, int output_fd,
                   struct recorder **recorder);

/* Readable when there is news. It stays the recorder's. */
int recorder_news_fd(const struct recorder *recorder);
unsigned recorder_take_news(struct recorder *recorder);

void recorder_order(struct recorder *recorder, unsigned orders);

/* Takes over `fd`. Call it once for each RECORDER_WANTS_FILE. */
void recorder_switch(struct recorder *recorder, int fd);

/* These two block. The second first hurries and joins the thread, unless that is done. */
struct recorder_result recorder_join(struct recorder *recorder);
void recorder_free(struct recorder *recorder);
