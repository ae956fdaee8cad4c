#include "lib/base/buffer.h"

#include <stdarg.h>

#include "lib/base/basics.h"

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_grow(struct buffer *buffer, size_t extra)
{
    if (extra > SIZE_MAX / 4 ||
        array_reserve(&buffer->data, &buffer->capacity, buffer->size + extra + 1, 1) < 0) {
        buffer->failed = true;
        return NULL;
    }
    return buffer->data + buffer->size;
}

char *decimal_write(char *out, uint64_t value)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324252627282930313233"
                                "34353637383940414243444546474849505152535455565758596061626364656667"
                                "6869707172737475767778798081828384858687888990919293949596979899";
    size_t digits = 1;
    for (uint64_t bound = 10; digits < DECIMAL_MAX && value >= bound; bound *= 10)
        digits++;

    char *at = out + digits;
    for (; value >= 100; value /= 100)
        memcpy(at -= 2, pairs + value % 100 * 2, 2);
    if (value >= 10)
        memcpy(out, pairs + value * 2, 2);
    else
        *out = (char)('0' + value);
    return out + digits;
}

void buffer_add_decimal(struct buffer *buffer, uint64_t value)
{
    char *room = buffer_reserve(buffer, DECIMAL_MAX);
    if (room)
        buffer->size += (size_t)(decimal_write(room, value) - room);
}

void buffer_add_hex(struct buffer *buffer, uint64_t value)
{
    size_t digits = (size_t)(67 - __builtin_clzll(value | 1)) / 4;
    char *room = buffer_reserve(buffer, digits);
    if (!room)
        return;
    for (size_t i = digits; i-- > 0; value >>= 4)
        room[i] = "0123456789abcdef"[value & 15];
    buffer->size += digits;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t needed = 0; buffer_reserve(buffer, needed);) {
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        needed = (size_t)vsnprintf(buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        if (needed < room) {
            buffer->size += needed;
            return;
        }
    }
}

const char *buffer_string(struct buffer *buffer)
{
    char *end = buffer_reserve(buffer, 0);
    if (!end || buffer->failed)
        return NULL;
    *end = '\0';
    return buffer->data;
}

char *buffer_take(struct buffer *buffer)
{
    char *taken = buffer_string(buffer) ? TAKE(buffer->data) : NULL;
    buffer_release(buffer);
    return taken;
}
