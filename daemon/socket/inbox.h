/* Cuts what a socket receives into requests, each with the fds that came with it. */
#pragma once

#include "lib/base/buffer.h"

struct passed_fds {
    int *fds; /* -1 once taken */
    size_t count;
    bool incomplete; /* there were too many, for the request or for this process */
};

void passed_fds_release(struct passed_fds *passed);

/* Zeroed is empty. */
struct inbox {
    struct buffer bytes;
    size_t start, searched; /* the first request begins at `start`, and has no end before `searched` */
    /* For the first request, and for a later one that holds the byte at `later_at`. */
    struct passed_fds first, later;
    size_t later_at;
    bool skipping; /* the rest of a request that was too long */
};

/*
 * Reads once; call it only when inbox_next() has nothing. Returns the number of bytes, 0 at the end, or
 * negative errno. Without `with_fds`, the kernel discards any.
 */
int inbox_read(struct inbox *inbox, int fd, bool with_fds);

/* Returns 1 with a request, which is valid until the next call; 0 if none is complete; or -EMSGSIZE, once
 * for each that is too long. */
int inbox_next(struct inbox *inbox, const char **text, size_t *size, struct passed_fds *fds);

/* Whether anything but white space waits. */
bool inbox_has_text(const struct inbox *inbox);

/* Frees the buffer if nothing is in it. */
void inbox_shrink(struct inbox *inbox);
void inbox_release(struct inbox *inbox);
