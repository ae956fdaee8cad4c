/* The commands of perf's control pipes, cut out of a stream of bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* With its NUL, as perf writes it. */
#define CONTROL_ACK "ack\n"
#define CONTROL_LINE_MAX 512

enum control_verb {
    CONTROL_ENABLE,
    CONTROL_DISABLE,
    CONTROL_SNAPSHOT,
    CONTROL_EVLIST,
    CONTROL_STOP,
    CONTROL_PING,
    CONTROL_MALFORMED, /* begins like a command: perf complains, and acknowledges it all the same */
};

struct control_command {
    enum control_verb verb;
    const char *argument; /* or NULL; valid until the parser is next used */
};

/* Zeroed is empty. */
struct control_parser {
    char line[CONTROL_LINE_MAX];
    size_t size;
    bool overlong;
};

/* Takes a byte, and returns whether it completed a command. Unknown and overlong lines are dropped. */
bool control_parser_feed(struct control_parser *parser, char byte, struct control_command *command);

/* Ends the line early if it is a bare command already, and else keeps it. */
bool control_parser_flush(struct control_parser *parser, struct control_command *command);
