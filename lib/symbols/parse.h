/*
 * How the daemon talks to perfd-parse, the unprivileged program that reads workloads' files. Its standard
 * input is a stream socket. A request is this header, with the file's fd, and then its offsets.
 */
#pragma once

#include <stdint.h>

#define PARSE_PROGRAM "perfd-parse"
#define PARSE_OFFSETS_MAX (1u << 22)
#define PARSE_REPLY_MAX (256u << 20)

enum parse_operation {
    PARSE_TABLE,    /* the struct unwind_table from one offset on */
    PARSE_BUILD_ID, /* a struct build_id */
    /*
     * A demangled name and a NUL for each offset. One that is unknown is empty, or is PARSE_UNNAMED and the
     * function's address.
     */
    PARSE_ELF_NAMES, /* a second fd is the debug file */
    PARSE_JIT_NAMES,
    PARSE_KERNEL_NAMES, /* without an fd, from the last listing */
    PARSE_RELEASE,      /* unmaps all files */
};

#define PARSE_UNNAMED "+0x"

struct parse_request {
    uint32_t operation, n_offsets;
    uint64_t file; /* the same for requests about the same file */
};

/* Followed by `size` bytes. */
struct parse_reply {
    int32_t error;
    uint32_t size;
};
