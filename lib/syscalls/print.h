/* A finished system call as one line, of text or of JSON. Nothing is allocated while `out` has room. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/syscalls/table.h"

struct syscall_text {
    const char *bytes;
    size_t size; /* with the NUL; 0 if it could not be read */
};

struct syscall_event {
    const struct syscall *call;
    uint64_t time_ns, duration_ns;
    int64_t result;
    uint64_t arguments[6];
    struct syscall_text strings[2]; /* of the first two string arguments */
    uint32_t pid, tid;
    const char *comm; /* up to 16 bytes */
    bool unfinished;  /* the task ended inside the call */
    bool executed; /* strings[1] is the new program's arguments, each with its NUL, and perhaps cut short */
};

/* Times are shown from `origin_ns` on. */
void syscall_print_text(struct buffer *out, const struct syscall_event *event, uint64_t origin_ns);
void syscall_print_json(struct buffer *out, const struct syscall_event *event);
