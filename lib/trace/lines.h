/* Passes bytes from one fd to another as whole lines, however the reads split them. */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"

#define LINES_LENGTH_MAX (16U << 20)

struct lines {
    int output;
    bool to_file;
    struct buffer held;
    size_t sent, whole; /* how much of `held` has been written, and how much of it is whole lines */
};

/* Allocates all that lines of up to `read_size` bytes need. Longer ones grow the buffer. */
int lines_init(struct lines *lines, int output, size_t read_size);

/* Suits AUTO(). */
void lines_release(struct lines *lines);

/* Reads once. Returns the size, 0 at the end of the input, -EAGAIN if there is nothing for now or a signal
 * came, and -EMSGSIZE for a line past LINES_LENGTH_MAX. Call it only once lines_write() has returned 0. */
ssize_t lines_read(struct lines *lines, int input);

/* Takes all that is held for whole lines, and completes a last one that has no newline. */
void lines_end(struct lines *lines);

/* Writes the whole lines, or returns -EAGAIN once the output is full. Lines up to PIPE_BUF are never mixed
 * with what others write to the same output. A file that runs out of space is cut back to a whole line. */
int lines_write(struct lines *lines);
