/*
 * Reads the daemon's large replies in one pass, without building a tree, which would cost twenty times as
 * much. It takes JSON without white space, ending with a NUL. A failure sticks and ends every loop: check
 * `failed` once.
 */
#pragma once

#include "lib/base/buffer.h"

struct cursor {
    const char *at;
    bool failed;
};

/* A string as it stands in the JSON, with its quotes. */
struct quoted {
    const char *text;
    size_t size;
};

/* Consumes `bracket`, { or [. */
void cursor_enter(struct cursor *cursor, char bracket);

/* These move to the next value, which must then be read or skipped, or else past the closing bracket. */
bool cursor_member(struct cursor *cursor, struct quoted *name);
bool cursor_item(struct cursor *cursor);

struct quoted cursor_quoted(struct cursor *cursor);

/* Replaces the contents of `out`, and returns them; "" after a failure. */
const char *cursor_string(struct cursor *cursor, struct buffer *out);
uint64_t cursor_unsigned(struct cursor *cursor);
double cursor_double(struct cursor *cursor);
bool cursor_bool(struct cursor *cursor);
void cursor_skip(struct cursor *cursor);

/* `name` needs no escapes. */
static inline bool quoted_is(struct quoted quoted, const char *name)
{
    return quoted.size == strlen(name) + 2 && memcmp(quoted.text + 1, name, quoted.size - 2) == 0;
}

/* As cursor_string(), but NULL after a failure. */
const char *quoted_decode(struct quoted quoted, struct buffer *out);
