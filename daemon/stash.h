/* Bytes for the next process on this boot, in a memfd that systemd keeps. */
#pragma once

#include "daemon/daemon.h"
#include "lib/base/buffer.h"

/*
 * Returns the fd, and appends what the last process left. Negative without systemd. For a feature's `start`.
 */
int stash_open(struct daemon *daemon, const char *name, struct buffer *left);

/* A kill at any moment leaves these bytes or the ones before. A failure is logged. */
void stash_write(int fd, const char *name, const struct buffer *bytes);
