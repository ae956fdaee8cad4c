/* Passes each record of the sampler's ring buffer to whoever needs it. */
#pragma once

#include "daemon/profile/tally.h"

struct record_reader {
    struct tally *tally;
    int described_files_fd, chosen_fd;
    bool (*choose)(const void *context, const char *path); /* may be NULL */
    const void *context;
};

/* A callback for libbpf, whose context is a struct record_reader. */
int record_read(void *reader, void *record, size_t size);
