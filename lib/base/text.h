/*
 * Users' names are bytes, and outputs need text. A byte that is not valid UTF-8 becomes U+FFFD and two hex
 * digits. So do the bytes of a real U+FFFD, which keeps different names different. Backslashes are left
 * alone, since unit names are full of them.
 */
#pragma once

#include "lib/base/buffer.h"

/* Appends bytes as valid UTF-8. Apply it once: it is not idempotent. */
void text_from_bytes(struct buffer *out, const char *bytes, size_t size);

/* The inverse of text_from_bytes(). */
void text_to_bytes(struct buffer *out, const char *text);

/* Append a JSON string, with its quotes: from valid UTF-8, and from raw bytes. */
void text_add_json(struct buffer *out, const char *text);
void text_add_json_bytes(struct buffer *out, const char *bytes, size_t size);

/* Appends text or bytes for a terminal: control characters, C1 included, and stray bytes become \xNN. */
void text_add_printable(struct buffer *out, const char *bytes, size_t size);
