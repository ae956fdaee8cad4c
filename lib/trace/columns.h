/* Aligned numbers for trace lines, without printf, which would cost more than all the rest of a line. */
#pragma once

#include "lib/base/buffer.h"

static inline void column_add_spaces(struct buffer *out, size_t count)
{
    char *room = buffer_reserve(out, count);
    if (!room)
        return;
    memset(room, ' ', count);
    out->size += count;
}

static inline void column_add_signed(struct buffer *out, int64_t value)
{
    if (value < 0)
        buffer_add_char(out, '-');
    buffer_add_decimal(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* Appends `value` / `scale`, with `width` columns before the point. `scale` is a power of ten. */
static inline void column_add_fixed(struct buffer *out, uint64_t value, uint64_t scale, size_t width)
{
    char *at = buffer_reserve(out, width + 2 * DECIMAL_MAX);
    if (!at)
        return;
    size_t digits = 1;
    for (uint64_t rest = value / scale; rest >= 10; rest /= 10)
        digits++;
    memset(at, ' ', width);
    char *point = decimal_write(at + (digits < width ? width - digits : 0), value / scale);
    out->size += (size_t)(decimal_write(point, scale + value % scale) - at);
    *point = '.';
}
