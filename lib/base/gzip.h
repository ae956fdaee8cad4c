/* Compresses into a buffer, in the gzip format, for speed rather than size. */
#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include "lib/base/buffer.h"

/* The stream must be zeroed. End it with deflateEnd(), also after a failure. */
int gzip_begin(z_stream *stream);

/* A failure sticks in `out`. */
void gzip_add(z_stream *stream, const struct buffer *plain, bool is_last, struct buffer *out);
