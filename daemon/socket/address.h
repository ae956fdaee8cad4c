/* The listening socket and its place in the file system. */
#pragma once

#include "lib/base/reason.h"

struct address {
    int fd, lock_fd;
    char *path, *lock_path; /* set while they are ours to remove */
};

#define ADDRESS_NONE ((struct address){.fd = -1, .lock_fd = -1})

/* Binds without listening. Release the address after a failure too. */
int address_claim(struct address *address, const char *path, struct reason *reason);
void address_release(struct address *address);
