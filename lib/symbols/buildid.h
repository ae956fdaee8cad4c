/* Build ids, and the separate debug files that are filed under them. Needs no ELF library. */
#pragma once

#include <stdint.h>

#define BUILD_ID_MAX 32
#define DEBUG_DIRECTORY "/usr/lib/debug"

/* Bytes past `size` are zero. */
struct build_id {
    uint8_t size;
    uint8_t bytes[BUILD_ID_MAX];
};

struct build_id_text {
    char text[2 * BUILD_ID_MAX + 1];
};

struct build_id_text build_id_format(const struct build_id *id);

/* Opens DIRECTORY/.build-id/xx/yyyy.debug, with `root_fd` as the root. Returns the fd, or negative errno. */
int build_id_open_debug(const struct build_id *id, int root_fd, const char *directory);
