/* Whole small files, such as those of sysfs, procfs and cgroupfs. `dir_fd` may be AT_FDCWD. */
#pragma once

#include <fcntl.h>

#include "lib/base/buffer.h"

/* Appends the file to `out`, with a NUL after it. -EFBIG if it holds more than `limit` bytes. */
int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out);

/* A one-line attribute, without its newline. The caller frees it. */
int file_read_line(int dir_fd, const char *path, char **line);

int file_read_number(int dir_fd, const char *path, uint64_t *value);

/* Writes all of `bytes` to a blocking fd. */
int file_write_all(int fd, const void *bytes, size_t size);

/* This process's resident memory, or 0 without /proc. */
uint64_t file_resident_bytes(void);

struct fd_path {
    char text[32];
};

/* A path that opens the file of an fd anew. */
struct fd_path file_path_of_fd(int fd);
