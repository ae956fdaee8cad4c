#include "lib/perfdata/records.h"

#include "lib/base/basics.h"

#define SAMPLE_ID_FIELDS                                                                                     \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |         \
     PERF_SAMPLE_IDENTIFIER)

/* Reading past the end gives zeros and sets `overrun`. */
struct fields {
    const char *at, *end;
    bool overrun;
};

static const void *take_items(struct fields *fields, uint64_t count, size_t item_size)
{
    if (count > (size_t)(fields->end - fields->at) / item_size) {
        fields->overrun = true;
        return NULL;
    }
    const char *items = fields->at;
    fields->at += count * item_size;
    return items;
}

static uint64_t take_number(struct fields *fields, size_t size)
{
    uint64_t number = 0;
    const void *bytes = take_items(fields, 1, size);
    if (bytes)
        memcpy(&number, bytes, size);
    return number;
}

static uint64_t take_word(struct fields *fields, bool present)
{
    return present ? take_number(fields, 8) : 0;
}

static size_t count_bits(uint64_t bits)
{
    return (size_t)__builtin_popcountll(bits);
}

static void take_thread_and_time(struct fields *fields, uint64_t type, struct perfdata_sample_id *id)
{
    if (type & PERF_SAMPLE_TID) {
        id->pid = (int32_t)take_number(fields, 4);
        id->tid = (int32_t)take_number(fields, 4);
    }
    id->time = take_word(fields, type & PERF_SAMPLE_TIME);
}

static void take_id_and_cpu(struct fields *fields, uint64_t type, struct perfdata_sample_id *id)
{
    if (type & PERF_SAMPLE_ID)
        id->id = take_number(fields, 8);
    take_word(fields, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU)
        id->cpu = (int32_t)take_number(fields, 8);
}

static const uint64_t *take_counts(struct fields *fields, uint64_t format)
{
    const void *counts = fields->at;
    uint64_t members = format & PERF_FORMAT_GROUP ? take_number(fields, 8) : 1;
    take_items(fields, count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)),
               8);
    take_items(fields, members, 8 * (1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
    return counts;
}

static void take_user_state(struct fields *fields, const struct perf_event_attr *attr,
                            struct perfdata_sample *sample)
{
    sample->regs_abi = take_word(fields, attr->sample_type & PERF_SAMPLE_REGS_USER);
    if (sample->regs_abi)
        sample->regs = take_items(fields, count_bits(attr->sample_regs_user), 8);
    uint64_t room = take_word(fields, attr->sample_type & PERF_SAMPLE_STACK_USER);
    if (room) {
        sample->stack = take_items(fields, room, 1);
        uint64_t filled = take_number(fields, 8);
        sample->stack_size = MIN(room, filled);
    }
}

int perfdata_parse_sample(const struct perf_event_attr *attr, const union perfdata_record *record,
                          struct perfdata_sample *sample)
{
    struct fields fields = {(const char *)record, (const char *)record + record->header.size};
    uint64_t type = attr->sample_type;
    struct perfdata_sample found = {.id = PERFDATA_NO_SAMPLE_ID};

    take_items(&fields, 1, sizeof record->header);
    found.id.id = take_word(&fields, type & PERF_SAMPLE_IDENTIFIER);
    found.ip = take_word(&fields, type & PERF_SAMPLE_IP);
    take_thread_and_time(&fields, type, &found.id);
    found.address = take_word(&fields, type & PERF_SAMPLE_ADDR);
    take_id_and_cpu(&fields, type, &found.id);
    found.period = type & PERF_SAMPLE_PERIOD ? take_number(&fields, 8) : attr->sample_period;
    if (type & PERF_SAMPLE_READ)
        found.counts = take_counts(&fields, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        found.callchain_size = take_number(&fields, 8);
        found.callchain = take_items(&fields, found.callchain_size, 8);
    }
    if (type & PERF_SAMPLE_RAW) {
        found.raw_size = take_number(&fields, 4);
        found.raw = take_items(&fields, found.raw_size, 1);
        if (found.raw_size % 8 != 4)
            return -EBADMSG;
    }
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        uint64_t branches = take_number(&fields, 8);
        take_word(&fields, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
        take_items(&fields, branches, sizeof(struct perf_branch_entry));
    }
    take_user_state(&fields, attr, &found);
    if (fields.overrun)
        return -EBADMSG;
    *sample = found;
    return 0;
}

struct layout {
    size_t size;
    bool has_text;
};

static struct layout layout_of(uint32_t type)
{
    static const struct layout layouts[] = {
        [PERF_RECORD_MMAP] = {sizeof(struct perfdata_mmap), true},
        [PERF_RECORD_MMAP2] = {sizeof(struct perfdata_mmap2), true},
        [PERF_RECORD_COMM] = {sizeof(struct perfdata_comm), true},
        [PERF_RECORD_KSYMBOL] = {sizeof(struct perfdata_ksymbol), true},
        [PERF_RECORD_FORK] = {sizeof(struct perfdata_task)},
        [PERF_RECORD_EXIT] = {sizeof(struct perfdata_task)},
        [PERF_RECORD_ITRACE_START] = {sizeof(struct perfdata_thread)},
        [PERF_RECORD_SWITCH_CPU_WIDE] = {sizeof(struct perfdata_thread)},
        [PERF_RECORD_LOST] = {sizeof(struct perfdata_lost)},
        [PERF_RECORD_LOST_SAMPLES] = {sizeof(struct perfdata_number)},
        [PERF_RECORD_AUX_OUTPUT_HW_ID] = {sizeof(struct perfdata_number)},
        [PERF_RECORD_AUX] = {sizeof(struct perfdata_aux)},
        [PERFDATA_RECORD_ATTR] = {sizeof(struct perf_event_header) + PERF_ATTR_SIZE_VER0},
        [PERFDATA_RECORD_TRACING_DATA] = {sizeof(struct perf_event_header) + sizeof(uint32_t)},
        [PERFDATA_RECORD_FEATURE] = {sizeof(struct perfdata_number)},
        [PERFDATA_RECORD_AUXTRACE_INFO] = {sizeof(struct perfdata_auxtrace_info)},
        [PERFDATA_RECORD_AUXTRACE] = {sizeof(struct perfdata_auxtrace)},
    };
    if (type < ARRAY_SIZE(layouts) && layouts[type].size)
        return layouts[type];
    return (struct layout){sizeof(struct perf_event_header)};
}

static size_t sample_id_size(const struct perf_event_attr *attr, uint32_t type)
{
    bool present = attr && attr->sample_id_all && type < PERFDATA_RECORD_ATTR;
    return present ? 8 * count_bits(attr->sample_type & SAMPLE_ID_FIELDS) : 0;
}

int perfdata_parse_record(const struct perf_event_attr *attr, const union perfdata_record *record,
                          struct perfdata_sample_id *id)
{
    if (attr && record->header.type == PERF_RECORD_SAMPLE) {
        struct perfdata_sample sample;
        int r = perfdata_parse_sample(attr, record, &sample);
        if (r == 0)
            *id = sample.id;
        return r;
    }

    const char *bytes = (const char *)record;
    struct layout layout = layout_of(record->header.type);
    size_t size = record->header.size, id_size = sample_id_size(attr, record->header.type);
    if (size < layout.size + id_size)
        return -EBADMSG;
    if (layout.has_text && !memchr(bytes + layout.size, '\0', size - layout.size - id_size))
        return -EBADMSG;

    *id = PERFDATA_NO_SAMPLE_ID;
    if (id_size) {
        struct fields fields = {bytes + size - id_size, bytes + size};
        take_thread_and_time(&fields, attr->sample_type, id);
        take_id_and_cpu(&fields, attr->sample_type, id);
        if (attr->sample_type & PERF_SAMPLE_IDENTIFIER)
            id->id = take_number(&fields, 8);
    }
    return 0;
}

uint64_t perfdata_record_id(const struct perf_event_attr *attr, const union perfdata_record *record)
{
    uint64_t type = attr->sample_type;
    bool fixed_place = type & PERF_SAMPLE_IDENTIFIER;
    if (!fixed_place && !(type & PERF_SAMPLE_ID))
        return 0;

    size_t skipped;
    if (record->header.type == PERF_RECORD_SAMPLE) {
        uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
        skipped = 8 + (fixed_place ? 0 : 8 * count_bits(type & before));
    } else if (sample_id_size(attr, record->header.type)) {
        uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
        skipped = record->header.size - 8 - (fixed_place ? 0 : 8 * count_bits(type & after));
    } else {
        return 0;
    }
    struct fields fields = {(const char *)record, (const char *)record + record->header.size};
    return take_items(&fields, skipped, 1) ? take_number(&fields, 8) : 0;
}

static void add_sample_id(struct buffer *out, uint64_t type, const struct perfdata_sample_id *id)
{
    const struct {
        uint64_t bit, value;
    } words[] = {
        {PERF_SAMPLE_TID, (uint32_t)id->pid | (uint64_t)(uint32_t)id->tid << 32},
        {PERF_SAMPLE_TIME, id->time},
        {PERF_SAMPLE_ID, id->id},
        {PERF_SAMPLE_STREAM_ID, id->id},
        {PERF_SAMPLE_CPU, (uint32_t)id->cpu},
        {PERF_SAMPLE_IDENTIFIER, id->id},
    };
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (type & words[i].bit)
            buffer_add(out, &words[i].value, 8);
}

void perfdata_add_record(struct buffer *out, const void *fixed, size_t size, const char *text,
                         const struct perf_event_attr *attr, const struct perfdata_sample_id *id)
{
    struct perf_event_header header;
    memcpy(&header, fixed, sizeof header);
    size_t text_size = text ? strlen(text) + 1 : 0, id_size = sample_id_size(attr, header.type);
    size_t padded = roundup(size + text_size, 8);
    char *room = padded + id_size <= PERFDATA_RECORD_MAX ? buffer_reserve(out, padded + id_size) : NULL;
    if (!room) {
        out->failed = true;
        return;
    }

    header.size = (uint16_t)(padded + id_size);
    memset(room + padded - 8, 0, 8);
    memcpy(room, fixed, size);
    memcpy(room, &header, sizeof header);
    if (text)
        memcpy(room + size, text, text_size);
    out->size += padded;
    if (id_size)
        add_sample_id(out, attr->sample_type, id);
}

void perfdata_set_build_id(struct perfdata_mmap2 *record, const uint8_t *id, size_t size)
{
    record->header.misc &= ~PERF_RECORD_MISC_MMAP_BUILD_ID;
    if (size == 0)
        return;
    record->header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    record->major = record->minor = 0;
    record->inode = record->generation = 0;
    record->build_id_size = MIN(size, sizeof record->build_id);
    memcpy(record->build_id, id, record->build_id_size);
}
