/*
 * Growing output for the hot paths. A failed allocation sticks, so callers check `failed` once, at the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

/* Frees the contents and leaves an empty buffer. Suits AUTO(). */
void buffer_release(struct buffer *buffer);

char *buffer_grow(struct buffer *buffer, size_t extra);

/* Returns room for `extra` bytes at the end, or NULL. Add what was written to `size`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    return buffer->capacity - buffer->size > extra ? buffer->data + buffer->size : buffer_grow(buffer, extra);
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (!room)
        return;
    memcpy(room, bytes, size);
    buffer->size += size;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_char(struct buffer *buffer, char byte)
{
    buffer_add(buffer, &byte, 1);
}

#define DECIMAL_MAX 20

/* Writes up to DECIMAL_MAX digits, with no NUL, and returns their end. Many times faster than printf. */
char *decimal_write(char *out, uint64_t value);

void buffer_add_decimal(struct buffer *buffer, uint64_t value);
void buffer_add_hex(struct buffer *buffer, uint64_t value);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The contents with a NUL after them, or NULL if an allocation failed. */
const char *buffer_string(struct buffer *buffer);

/* The same, handed over to the caller. The buffer is left empty. */
char *buffer_take(struct buffer *buffer);
