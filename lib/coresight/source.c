#include "lib/coresight/source.h"

#define FRAME_SIZE 16
#define FRAME_FLAGS 15

/* The kernel writes this over the first frame after the place where a buffer wrapped around. */
static const uint32_t barrier[] = {0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff};

void source_start(struct source *source, const struct recording *recording, const struct fragment *fragment)
{
    source->recording = recording;
    source->fragment = fragment;
    source->position = fragment->start;
    source->trace_id = source->used = source->size = 0;
}

/* The first piece that ends after the position, or NULL. */
static const struct piece *find_piece(const struct stream *stream, uint64_t position)
{
    size_t low = 0, count = stream ? stream->n_pieces : 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (stream->pieces[middle].end <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? &stream->pieces[low] : NULL;
}

/* Fills the block with bytes that follow one another, or steps over some that the file lacks. */
static int read_block(struct source *source, enum gap *gap, struct reason *reason)
{
    const struct fragment *fragment = source->fragment;
    source->used = source->size = 0;
    while (source->size < sizeof source->block && source->position < fragment->end) {
        const struct piece *piece = find_piece(fragment->stream, source->position);
        if (piece && piece->start <= source->position) {
            size_t size =
                MIN(MIN(piece->end, fragment->end) - source->position, sizeof source->block - source->size);
            int r = perfdata_reader_read(source->recording->reader,
                                         piece->file_offset + (source->position - piece->start),
                                         source->block + source->size, size, reason);
            if (r < 0)
                return r;
            source->position += size;
            source->size += size;
            continue;
        }
        if (source->size == 0) {
            uint64_t skipped = (piece ? piece->start : fragment->end) - fragment->start;
            source->position =
                fragment->start + (fragment->formatted ? roundup(skipped, FRAME_SIZE) : skipped);
            source->trace_id = 0;
            *gap = GAP_MISSING;
        }
        break;
    }
    if (fragment->formatted)
        source->size -= source->size % FRAME_SIZE;
    return 0;
}

static bool changes_id(const uint8_t *frame)
{
    uint64_t halves[2];
    memcpy(halves, frame, sizeof halves);
    return (halves[0] | halves[1]) & UINT64_C(0x0001000100010001);
}

/*
 * An even byte is a new id if its low bit is set, and else data, whose own low bit is among the frame's
 * flags. The flag of an id says that the byte after it still belongs to the old one.
 */
static uint8_t *unpack_frame(const uint8_t *frame, uint8_t *current, int wanted, uint8_t *out)
{
    for (unsigned i = 0, flags = frame[FRAME_FLAGS]; i < FRAME_FLAGS; i += 2, flags >>= 1) {
        uint8_t owner = *current;
        if (frame[i] & 1) {
            *current = frame[i] >> 1;
            owner = flags & 1 ? owner : *current;
        } else if (owner == wanted) {
            *out++ = frame[i] | (flags & 1);
        }
        if (owner == wanted && i + 1 < FRAME_FLAGS)
            *out++ = frame[i + 1];
    }
    return out;
}

static void unpack_frames(struct source *source, struct chunk *chunk)
{
    int wanted = source->fragment->unit->trace_id ?: NO_TRACE_ID;
    uint8_t *out = chunk->bytes, *last = chunk->bytes + sizeof chunk->bytes - FRAME_SIZE;
    for (; source->used < source->size && out <= last; source->used += FRAME_SIZE) {
        const uint8_t *frame = source->block + source->used;
        if (memcmp(frame, barrier, sizeof barrier) == 0) {
            if (out > chunk->bytes)
                break;
            chunk->gap = GAP_OVERWRITTEN;
            source->trace_id = 0;
        } else if (source->trace_id == wanted || changes_id(frame)) {
            out = unpack_frame(frame, &source->trace_id, wanted, out);
        }
    }
    chunk->size = out - chunk->bytes;
}

int source_read(struct source *source, struct chunk *chunk, struct reason *reason)
{
    chunk->gap = GAP_NONE;
    if (source->used == source->size) {
        if (source->position >= source->fragment->end)
            return 0;
        int r = read_block(source, &chunk->gap, reason);
        if (r < 0)
            return r;
        source->bytes_read += source->fragment->shared ? 0 : source->size;
    }
    if (source->fragment->formatted) {
        unpack_frames(source, chunk);
    } else {
        chunk->size = MIN(source->size - source->used, sizeof chunk->bytes);
        memcpy(chunk->bytes, source->block + source->used, chunk->size);
        source->used += chunk->size;
    }
    return 1;
}

int source_scan(struct source *source, const struct recording *recording, const struct fragment *fragment,
                struct trace_ids *ids, struct reason *reason)
{
    bool seen[TRACE_ID_LIMIT] = {true};
    for (source_start(source, recording, fragment); source->position < fragment->end;) {
        int r = read_block(source, &(enum gap){0}, reason);
        if (r < 0)
            return r;
        for (const uint8_t *frame = source->block; frame < source->block + source->size;
             frame += FRAME_SIZE) {
            if (!changes_id(frame))
                continue;
            for (size_t i = 0; i < FRAME_FLAGS; i += 2) {
                uint8_t id = frame[i] >> 1;
                if ((frame[i] & 1) && id < TRACE_ID_LIMIT && !seen[id])
                    seen[ids->ids[ids->count++] = id] = true;
            }
        }
    }
    return 0;
}
