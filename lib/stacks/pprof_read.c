#define ZLIB_CONST
#include <inttypes.h>
#include <zlib.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/stacks/pprof.h"
#include "lib/stacks/profile.pb-c.h"

#define CHUNK_SIZE 65536
#define SIZE_LIMIT (256 << 20)
#define INLINE_DEPTH_MAX 256

/* A location's frames, outermost first. */
struct place {
    size_t count;
    int frames[];
};

struct reader {
    Pprof__Profile *profile;
    struct buffer text;
    size_t *strings; /* offsets into `text` */
    struct map mappings, functions, places;
    size_t column; /* of the samples' values */
    bool dangling; /* a string's index was out of range */
    struct stacks *stacks;
};

static void reader_release(struct reader *reader)
{
    pprof__profile__free_unpacked(reader->profile, NULL);
    buffer_release(&reader->text);
    free(reader->strings);
    map_clear(&reader->mappings, NULL);
    map_clear(&reader->functions, NULL);
    map_clear(&reader->places, free);
    stacks_free(reader->stacks);
}

static int decompress(const void *bytes, size_t size, struct buffer *out)
{
    AUTO(inflateEnd) z_stream stream = {.next_in = bytes, .avail_in = size};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        return -ENOMEM;
    while (out->size <= SIZE_LIMIT) {
        stream.next_out = (Bytef *)buffer_reserve(out, CHUNK_SIZE);
        stream.avail_out = CHUNK_SIZE;
        int status = stream.next_out ? inflate(&stream, Z_NO_FLUSH) : Z_MEM_ERROR;
        out->size += CHUNK_SIZE - stream.avail_out;
        if (status != Z_OK)
            return status == Z_STREAM_END ? 0 : status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
    }
    return -EFBIG;
}

static int read_strings(struct reader *reader)
{
    const Pprof__Profile *profile = reader->profile;
    reader->strings = calloc(profile->n_string_table + 1, sizeof *reader->strings);
    if (!reader->strings)
        return -ENOMEM;
    for (size_t i = 0; i < profile->n_string_table; i++) {
        const ProtobufCBinaryData *string = &profile->string_table[i];
        AUTO(freep) char *text = strndup(string->len ? (const char *)string->data : "", string->len);
        if (!text)
            return -ENOMEM;
        reader->strings[i] = reader->text.size;
        text_to_bytes(&reader->text, text);
        buffer_add_char(&reader->text, '\0');
    }
    return reader->text.failed ? -ENOMEM : 0;
}

static const char *string_at(struct reader *reader, int64_t index)
{
    if ((uint64_t)index < reader->profile->n_string_table)
        return reader->text.data + reader->strings[index];
    reader->dangling = true;
    return "";
}

/* Whether the first column counts samples, each of which is worth one period of the chosen column. */
static bool counts_samples(struct reader *reader)
{
    const Pprof__Profile *profile = reader->profile;
    if (reader->column == 0 || profile->period <= 0 ||
        strcmp(string_at(reader, profile->sample_type[0]->type), "samples") != 0)
        return false;
    for (size_t i = 0; i < profile->n_sample; i++) {
        const int64_t *values = profile->sample[i]->value;
        if ((__int128)values[0] * profile->period != values[reader->column])
            return false;
    }
    return true;
}

static int read_info(struct reader *reader)
{
    const Pprof__Profile *profile = reader->profile;
    if (profile->n_sample_type == 0)
        return -EBADMSG;
    for (size_t i = 0; i < profile->n_sample; i++)
        if (profile->sample[i]->n_value != profile->n_sample_type)
            return -EBADMSG;
    while (reader->column + 1 < profile->n_sample_type &&
           profile->sample_type[reader->column]->type != profile->default_sample_type)
        reader->column++;

    const Pprof__ValueType *type = profile->sample_type[reader->column];
    struct stacks_info info = {.start_ns = MAX(profile->time_nanos, 0),
                               .duration_ns = MAX(profile->duration_nanos, 0)};
    snprintf(info.type, sizeof info.type, "%s", string_at(reader, type->type));
    snprintf(info.unit, sizeof info.unit, "%s", string_at(reader, type->unit));
    if (profile->n_comment)
        snprintf(info.title, sizeof info.title, "%s", string_at(reader, profile->comment[0]));
    if (counts_samples(reader)) {
        info.period = profile->period;
        reader->column = 0;
    }
    reader->stacks = stacks_new(&info);
    return reader->stacks ? 0 : -ENOMEM;
}

static int read_location(struct reader *reader, const Pprof__Location *location)
{
    if (location->n_line > INLINE_DEPTH_MAX || location->kind > FRAME_MARK ||
        map_get(&reader->places, &location->id, sizeof location->id))
        return -EBADMSG;
    size_t count = MAX(location->n_line, 1);
    struct place *place = malloc(sizeof *place + count * sizeof *place->frames);
    if (!place || map_put(&reader->places, &location->id, sizeof location->id, place) < 0) {
        free(place);
        return -ENOMEM;
    }

    char address[24];
    snprintf(address, sizeof address, "0x%" PRIx64, location->address);
    const Pprof__Mapping *mapping = map_get(&reader->mappings, &location->mapping_id, sizeof(uint64_t));
    struct frame frame = {address, mapping ? string_at(reader, mapping->filename) : NULL, location->kind};
    for (place->count = 0; place->count < count; place->count++) {
        if (location->n_line) {
            const Pprof__Line *line = location->line[count - 1 - place->count];
            const Pprof__Function *function =
                map_get(&reader->functions, &line->function_id, sizeof(uint64_t));
            if (!function)
                return -EBADMSG;
            frame.name = string_at(reader, function->name);
        }
        place->frames[place->count] = stacks_frame(reader->stacks, &frame);
    }
    return 0;
}

static int read_sample(struct reader *reader, const Pprof__Sample *sample)
{
    if (sample->value[reader->column] < 0)
        return -EDOM;
    if (sample->n_label > STACKS_LABELS_MAX)
        return -EBADMSG;
    int stack = STACKS_ROOT;
    for (size_t i = sample->n_location_id; i-- > 0;) {
        const struct place *place = map_get(&reader->places, &sample->location_id[i], sizeof(uint64_t));
        if (!place)
            return -EBADMSG;
        for (size_t j = 0; j < place->count; j++)
            stack = stacks_push(reader->stacks, stack, place->frames[j]);
    }
    struct label labels[STACKS_LABELS_MAX];
    for (size_t i = 0; i < sample->n_label; i++)
        labels[i] = (struct label){string_at(reader, sample->label[i]->key),
                                   string_at(reader, sample->label[i]->str)};
    return stacks_add(reader->stacks, stack, stacks_labels(reader->stacks, labels, sample->n_label),
                      sample->value[reader->column]);
}

static int read_profile(struct reader *reader, const uint8_t *bytes, size_t size)
{
    if (size > SIZE_LIMIT)
        return -EFBIG;
    AUTO(buffer_release) struct buffer plain = {0};
    if (size >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b) {
        int r = decompress(bytes, size, &plain);
        if (r < 0)
            return r;
        bytes = (const uint8_t *)plain.data;
        size = plain.size;
    }
    const Pprof__Profile *profile = reader->profile = pprof__profile__unpack(NULL, size, bytes);
    if (!profile)
        return -EBADMSG;
    buffer_release(&plain);

    int r = read_strings(reader) ?: read_info(reader);
    for (size_t i = 0; r == 0 && i < profile->n_mapping; i++)
        r = map_put(&reader->mappings, &profile->mapping[i]->id, sizeof(uint64_t), profile->mapping[i]);
    for (size_t i = 0; r == 0 && i < profile->n_function; i++)
        r = map_put(&reader->functions, &profile->function[i]->id, sizeof(uint64_t), profile->function[i]);
    for (size_t i = 0; r == 0 && i < profile->n_location; i++)
        r = read_location(reader, profile->location[i]);
    for (size_t i = 0; r == 0 && i < profile->n_sample; i++)
        r = read_sample(reader, profile->sample[i]);
    return r == 0 && reader->dangling ? -EBADMSG : r;
}

int pprof_read(const void *bytes, size_t size, struct stacks **stacks, struct reason *reason)
{
    AUTO(reader_release) struct reader reader = {0};
    int r = read_profile(&reader, bytes, size);
    switch (r) {
    case 0:
        *stacks = TAKE(reader.stacks);
        return 0;
    case -EBADMSG:
        return reason_set(reason, r, "this is no pprof profile, or a damaged one");
    case -EFBIG:
        return reason_set(reason, r, "the profile is larger than %d MiB", SIZE_LIMIT >> 20);
    case -EDOM:
        return reason_set(reason, r, "the profile has negative values: it is a difference of two");
    default:
        return reason_set(reason, r, "cannot read the profile: %m");
    }
}
