/* Output in large writes. The first failure sticks. */
#pragma once

#include <errno.h>

#include "lib/base/file.h"

#define OUTPUT_BLOCK_SIZE 65536

struct output {
    int fd, error;
    struct buffer pending;
};

static inline int output_flush(struct output *output)
{
    if (!output->error)
        output->error = output->pending.failed
                            ? -ENOMEM
                            : file_write_all(output->fd, output->pending.data, output->pending.size);
    output->pending.size = 0;
    return output->error;
}

/* Call after each line. */
static inline void output_line_done(struct output *output)
{
    if (output->pending.size >= OUTPUT_BLOCK_SIZE || output->pending.failed)
        output_flush(output);
}
