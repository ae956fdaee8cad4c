#include "lib/base/gzip.h"

#include <errno.h>

#define STEP_BYTES 65536
#define GZIP_WINDOW (16 + MAX_WBITS)
#define MEMORY_LEVEL 8

int gzip_begin(z_stream *stream)
{
    int r = deflateInit2(stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    return r == Z_OK ? 0 : -ENOMEM;
}

void gzip_add(z_stream *stream, const struct buffer *plain, bool is_last, struct buffer *out)
{
    stream->next_in = (const Bytef *)plain->data;
    stream->avail_in = (uInt)plain->size;
    do {
        stream->next_out = (Bytef *)buffer_reserve(out, STEP_BYTES);
        if (!stream->next_out)
            return;
        stream->avail_out = STEP_BYTES;
        deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH);
        out->size += STEP_BYTES - stream->avail_out;
    } while (stream->avail_out == 0);
}
