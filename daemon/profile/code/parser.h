/*
 * The daemon's end of perfd-parse. Calls block, and the program is started again if a file brought it down.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/base/reason.h"
#include "lib/symbols/parse.h"

/* Zeroed is not running. */
struct parser {
    pid_t pid;
    int socket;
    uint64_t kernel_listed_ns; /* when this process was last given the kernel's symbols, or 0 */
};

struct parser_question {
    enum parse_operation operation;
    uint64_t file;
    const int *fds;
    size_t n_fds;
    const uint64_t *offsets;
    size_t n_offsets;
};

int parser_start(struct parser *parser, struct reason *reason);
void parser_stop(struct parser *parser);

/* Replaces the contents of `answer`. -ENOEXEC if the file is damaged, or made the program crash or hang. */
int parser_ask(struct parser *parser, const struct parser_question *question, struct buffer *answer);
