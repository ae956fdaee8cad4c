/* Aligned numbers for trace lines, without printf, which would cost more than all the rest of a line. */
#pragma once

#include "lib/base/buffer.h"

static inline void column_add_signed(struct buffer *out, int64_t value)
{
    if (value < 0)
        buffer_add_char(out, '-');
    buffer_add_decimal(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* Writes the last `count` digits of `value`, and returns their end. */
static inline char *column_put_digits(char *at, uint64_t value, size_t count)
{
    for (size_t i = count; i-- > 0; value /= 10)
        at[i] = (char)('0' + value % 10);
    return at + count;
}

#define COLUMN_FIXED_MAX (DECIMAL_MAX + 8)

/* Writes `value` / `scale`, with `width` columns before the point. `scale` is a power of ten, and both are
 * small. */
static inline char *column_put_fixed(char *at, uint64_t value, uint64_t scale, size_t width)
{
    size_t digits = 1, places = 0;
    for (uint64_t rest = value / scale; rest >= 10; rest /= 10)
        digits++;
    for (uint64_t rest = scale; rest > 1; rest /= 10)
        places++;
    memset(at, ' ', width);
    at = column_put_digits(at + (digits < width ? width - digits : 0), value / scale, digits);
    *at++ = '.';
    return column_put_digits(at, value % scale, places);
}

static inline void column_add_fixed(struct buffer *out, uint64_t value, uint64_t scale, size_t width)
{
    char *at = buffer_reserve(out, COLUMN_FIXED_MAX);
    if (at)
        out->size += (size_t)(column_put_fixed(at, value, scale, width) - at);
}
