/* Protocol buffers that follow one another merge, so each row goes out as a Profile of its own, straight into
 * the compressor, and the whole message is never held. */

#include "lib/base/gzip.h"
#include "lib/base/text.h"
#include "lib/stacks/pprof.h"
#include "lib/stacks/profile.pb-c.h"
#include "lib/stacks/tables.h"

#define CHUNK_SIZE 65536

struct writer {
    z_stream stream;
    struct buffer *out, plain, text;
    int64_t string_count;
    uint64_t locations[STACKS_DEPTH_MAX];
    /* Where the rows of the profile in hand begin. A base's follow the main profile's. */
    int64_t first_string;
    uint64_t first_id;
};

static void writer_free(struct writer *writer)
{
    deflateEnd(&writer->stream);
    buffer_release(&writer->plain);
    buffer_release(&writer->text);
    free(writer);
}
DEFINE_CLEANUP(struct writer *, writer_free)

static void put(struct writer *writer, Pprof__Profile *part)
{
    char *room = buffer_reserve(&writer->plain, pprof__profile__get_packed_size(part));
    if (room)
        writer->plain.size += pprof__profile__pack(part, (uint8_t *)room);
    if (writer->plain.size >= CHUNK_SIZE) {
        gzip_add(&writer->stream, &writer->plain, false, writer->out);
        writer->plain.size = 0;
    }
}

#define PUT_ROW(writer, field, row)                                                                          \
    do {                                                                                                     \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                          \
        part.n_##field = 1;                                                                                  \
        part.field = (__typeof__(row)[]){row};                                                               \
        put(writer, &part);                                                                                  \
    } while (0)

static int64_t put_string(struct writer *writer, const char *bytes)
{
    writer->text.size = 0;
    text_from_bytes(&writer->text, bytes, strlen(bytes));
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_string_table = 1;
    part.string_table = &(ProtobufCBinaryData){writer->text.size, (uint8_t *)writer->text.data};
    if (!writer->text.failed)
        put(writer, &part);
    return writer->string_count++;
}

static void put_info(struct writer *writer, const struct stacks_info *info, bool with_samples)
{
    Pprof__ValueType samples = PPROF__VALUE_TYPE__INIT, values = PPROF__VALUE_TYPE__INIT;
    samples.type = put_string(writer, "samples");
    samples.unit = put_string(writer, "count");
    values.type = put_string(writer, info->type);
    values.unit = put_string(writer, info->unit);
    int64_t title = put_string(writer, info->title);

    Pprof__ValueType *types[] = {&samples, &values};
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample_type = 1 + with_samples;
    part.sample_type = types + !with_samples;
    part.period_type = &values;
    part.period = (int64_t)MAX(info->period, 1);
    part.time_nanos = (int64_t)info->start_ns;
    part.duration_nanos = (int64_t)info->duration_ns;
    part.n_comment = *info->title != '\0';
    part.comment = &title;
    put(writer, &part);
}

/* A frame is a function and a location. A file is a mapping, numbered after its name's string. */
static int put_frames(struct writer *writer, const struct stacks *stacks)
{
    AUTO(freep) bool *mapped = calloc(stacks->strings.count + 1, sizeof *mapped);
    if (!mapped)
        return -ENOMEM;
    for (size_t i = 0; i < stacks->frames.count; i++) {
        const struct frame_row *frame = stacks_frame_row(stacks, i);
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;
        mapping.filename = writer->first_string + frame->file;
        mapping.id = mapping.filename + 1;
        mapping.has_functions = true;
        if (!mapped[frame->file])
            PUT_ROW(writer, mapping, &mapping);
        mapped[frame->file] = true;

        Pprof__Function function = PPROF__FUNCTION__INIT;
        function.id = writer->first_id + i;
        function.name = writer->first_string + frame->name;
        PUT_ROW(writer, function, &function);

        Pprof__Line line = PPROF__LINE__INIT;
        line.function_id = function.id;
        Pprof__Location location = PPROF__LOCATION__INIT;
        location.id = function.id;
        location.mapping_id = mapping.id;
        location.n_line = 1;
        location.line = (Pprof__Line *[]){&line};
        location.kind = frame->kind;
        PUT_ROW(writer, location, &location);
    }
    return 0;
}

/* `base_label` is NULL for the main profile. */
static int put_sample(struct writer *writer, const struct stacks *stacks, size_t index, bool with_samples,
                      Pprof__Label *base_label)
{
    const struct sample_row *row = stacks_sample_row(stacks, index);
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.location_id = writer->locations;
    for (const struct stack_row *stack = stacks_stack_row(stacks, row->stack); stack->depth > 0;
         stack = stacks_stack_row(stacks, stack->caller))
        sample.location_id[sample.n_location_id++] = writer->first_id + stack->frame;

    int64_t values[2] = {base_label ? -(int64_t)stacks->weights[index] : (int64_t)stacks->weights[index]};
    if (__builtin_mul_overflow(values[0], MAX(stacks->info.period, 1), &values[1]))
        return -EOVERFLOW;
    sample.n_value = 1 + with_samples;
    sample.value = values + !with_samples;

    Pprof__Label labels[STACKS_LABELS_MAX], *pointers[STACKS_LABELS_MAX + 1];
    const struct label_row *set = stacks_label_rows(stacks, row->labels, &sample.n_label);
    for (size_t i = 0; i < sample.n_label; i++) {
        pprof__label__init(pointers[i] = &labels[i]);
        labels[i].key = writer->first_string + set[i].key;
        labels[i].str = writer->first_string + set[i].value;
    }
    if (base_label)
        pointers[sample.n_label++] = base_label;
    sample.label = pointers;
    PUT_ROW(writer, sample, &sample);
    return 0;
}

static int put_profile(struct writer *writer, const struct stacks *stacks, bool with_samples,
                       Pprof__Label *base_label)
{
    writer->first_string = writer->string_count;
    for (size_t i = 0; i < stacks->strings.count; i++)
        put_string(writer, stacks_string(stacks, i));
    int r = put_frames(writer, stacks);
    for (size_t i = 0; r == 0 && i < stacks->samples.count; i++)
        r = put_sample(writer, stacks, i, with_samples, base_label);
    writer->first_id += stacks->frames.count;
    return r;
}

int pprof_write(const struct stacks *stacks, const struct stacks *base, struct buffer *out)
{
    AUTO(writer_freep) struct writer *writer = calloc(1, sizeof *writer);
    if (!writer || gzip_begin(&writer->stream) < 0)
        return -ENOMEM;
    writer->out = out;
    writer->first_id = 1;

    bool with_samples = stacks->info.period && (!base || base->info.period);
    int r = put_profile(writer, stacks, with_samples, NULL);
    if (r == 0 && base) {
        Pprof__Label label = PPROF__LABEL__INIT;
        label.key = put_string(writer, "pprof::base");
        label.str = put_string(writer, "true");
        r = put_profile(writer, base, with_samples, &label);
    }
    if (r < 0)
        return r;
    put_info(writer, &stacks->info, with_samples);
    gzip_add(&writer->stream, &writer->plain, true, out);
    return writer->plain.failed || writer->text.failed || out->failed ? -ENOMEM : 0;
}
