#include "lib/coresight/recording.h"

#include <inttypes.h>
#include <sys/utsname.h>

#define RECORD_TIME_CONV 79
#define TRCCONFIGR_TIMESTAMPS (1 << 11)
#define TRACE_ID_MASK 0x7f
#define HARDWARE_ID_SINK(value) ((uint32_t)((value) >> 8))
#define THREAD_STREAM (UINT64_C(1) << 32)

struct time_conv_record {
    struct perf_event_header header;
    uint64_t shift, mult, zero, cycles, mask;
    uint8_t has_zero, is_short;
};

/* In the feature, and in a piped file's records. A path follows. */
struct build_id_record {
    struct perf_event_header header;
    int32_t pid;
    uint8_t build_id[CODE_BUILD_ID_SIZE], reserved[4];
};

/* The state of the pass. */
struct survey {
    struct recording *recording;
    uint64_t latest, latest_aux;
    bool has_clock;
    struct reason *reason;
};

static uint64_t stream_key(int cpu, int tid)
{
    return cpu >= 0 ? (uint64_t)cpu : THREAD_STREAM | (uint32_t)tid;
}

static int compare_units(const void *left, const void *right)
{
    return ((const struct unit *)left)->cpu - ((const struct unit *)right)->cpu;
}

static int note_units(struct recording *recording, const struct perfdata_item *item, struct reason *reason)
{
    int r = cs_etm_info_parse(&item->record->auxtrace_info, item->offset, &recording->info, reason);
    if (r < 0)
        return r;
    recording->units = calloc(recording->info.n_units, sizeof *recording->units);
    if (!recording->units)
        return -ENOMEM;
    for (size_t i = 0; i < recording->info.n_units; i++) {
        const struct cs_etm_unit *registers = &recording->info.units[i];
        recording->units[i] =
            (struct unit){registers, registers->cpu, (int)(registers->trace_id & TRACE_ID_MASK)};
    }
    qsort(recording->units, recording->info.n_units, sizeof *recording->units, compare_units);
    return 0;
}

static int note_hardware_id(struct recording *recording, const struct perfdata_item *item,
                            struct reason *reason)
{
    uint64_t value = item->record->number.value;
    int trace_id = cs_etm_hardware_trace_id(value);
    if (trace_id < 0)
        return reason_set(reason, trace_id, "the hardware id at offset %" PRIu64 " has an unknown layout",
                          item->offset);
    struct unit *unit = (struct unit *)recording_unit(recording, item->id.cpu);
    if (unit)
        *unit = (struct unit){unit->registers, unit->cpu, trace_id, HARDWARE_ID_SINK(value), true};
    return 0;
}

static int note_piece(struct recording *recording, const struct perfdata_item *item, struct reason *reason)
{
    const struct perfdata_auxtrace *record = &item->record->auxtrace;
    if (record->offset > INT64_MAX)
        return reason_set(reason, -EBADMSG,
                          "damaged at offset %" PRIu64 ": the trace has an impossible position",
                          item->offset);
    if (array_reserve(&recording->pieces, &recording->pieces_capacity, recording->n_pieces + 1,
                      sizeof *recording->pieces) < 0)
        return -ENOMEM;
    recording->pieces[recording->n_pieces] =
        (struct piece){stream_key(record->cpu, record->tid), record->offset, record->offset + record->size,
                       item->payload.offset};
    recording->n_pieces += record->size > 0;
    return 0;
}

static void note_clock(struct survey *survey, const union perfdata_record *record)
{
    struct time_conv_record clock = {0};
    memcpy(&clock, record, MIN(sizeof clock, record->header.size));
    if (clock.shift >= 64 || clock.mult == 0)
        return;
    struct recording *recording = survey->recording;
    recording->time_shift = clock.shift;
    recording->time_mult = clock.mult;
    recording->time_zero = clock.zero;
    recording->time_cycles = clock.is_short ? clock.cycles : 0;
    recording->time_mask = clock.is_short ? clock.mask : UINT64_MAX;
    survey->has_clock = true;
}

/* Returns the size of the record at `offset`. */
static int read_build_id(struct recording *recording, uint64_t offset, struct reason *reason)
{
    struct build_id_record record;
    char path[PATH_MAX] = "";
    int r = perfdata_reader_read(recording->reader, offset, &record, sizeof record, reason);
    if (r == 0 && record.header.size <= sizeof record)
        r = reason_set(reason, -EBADMSG, "damaged at offset %" PRIu64 ": a build id has no path", offset);
    if (r == 0)
        r = perfdata_reader_read(recording->reader, offset + sizeof record, path,
                                 MIN(record.header.size - sizeof record, sizeof path - 1), reason);
    if (r < 0)
        return r;
    bool kernel = (record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    struct code_file *file =
        code_files_get(&recording->files, path, kernel || strcmp(path, CODE_KERNEL) == 0);
    if (!file)
        return -ENOMEM;
    memcpy(file->build_id, record.build_id, sizeof file->build_id);
    return record.header.size;
}

static int note(struct survey *survey, const struct perfdata_item *item)
{
    struct recording *recording = survey->recording;
    uint64_t stamp = recording_stamp(item, &survey->latest);
    switch (item->record->header.type) {
    case PERFDATA_RECORD_AUXTRACE_INFO:
        return recording->units ? 0 : note_units(recording, item, survey->reason);
    case PERF_RECORD_AUX_OUTPUT_HW_ID:
        return note_hardware_id(recording, item, survey->reason);
    case PERFDATA_RECORD_AUXTRACE:
        return note_piece(recording, item, survey->reason);
    case PERFDATA_RECORD_BUILD_ID:
        return read_build_id(recording, item->offset, survey->reason);
    case RECORD_TIME_CONV:
        note_clock(survey, item->record);
        return 0;
    case PERF_RECORD_AUX:
        survey->latest_aux = MAX(survey->latest_aux, stamp);
        recording->lateness = MAX(recording->lateness, survey->latest_aux - stamp);
        return 0;
    default:
        return tasks_note(recording->tasks, item->record, stamp);
    }
}

static int read_records(struct survey *survey)
{
    struct recording *recording = survey->recording;
    AUTO(perfdata_cursor_freep) struct perfdata_cursor *cursor = NULL;
    int r = perfdata_cursor_new(recording->reader, &cursor);
    for (struct perfdata_item item; r >= 0 && (r = perfdata_cursor_next(cursor, &item, survey->reason)) > 0;)
        if ((r = note(survey, &item)) >= 0)
            recording->end = item.payload.offset + item.payload.size;

    struct perfdata_section ids = perfdata_reader_feature(recording->reader, PERFDATA_FEATURE_BUILD_ID);
    for (uint64_t at = 0; r >= 0 && at < ids.size; at += (uint64_t)r)
        r = read_build_id(recording, ids.offset + at, survey->reason);
    return MIN(r, 0);
}

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    if (a->stream != b->stream)
        return a->stream < b->stream ? -1 : 1;
    return (a->start != b->start ? a->start < b->start : a->file_offset < b->file_offset) ? -1 : 1;
}

/* A piece ends where the next begins: what lies beyond is padding, or a snapshot's repetition. */
static int index_streams(struct recording *recording)
{
    recording->streams = calloc(recording->n_pieces + 1, sizeof *recording->streams);
    if (!recording->streams)
        return -ENOMEM;
    if (recording->n_pieces > 1)
        qsort(recording->pieces, recording->n_pieces, sizeof *recording->pieces, compare_pieces);
    for (size_t i = 0; i < recording->n_pieces; i++) {
        struct piece *piece = &recording->pieces[i];
        if (i + 1 < recording->n_pieces && piece[1].stream == piece->stream)
            piece->end = MIN(piece->end, piece[1].start);
        bool of_thread = piece->stream & THREAD_STREAM;
        if (i == 0 || piece[-1].stream != piece->stream)
            recording->streams[recording->n_streams++] =
                (struct stream){piece->stream, of_thread ? -1 : (int)piece->stream,
                                of_thread ? (int)piece->stream : -1, piece};
        recording->streams[recording->n_streams - 1].n_pieces++;
        recording->trace_size += piece->end - piece->start;
    }
    return 0;
}

/* Where the kernel hands out trace ids, those in the metadata are only placeholders. */
static void settle_trace_ids(struct recording *recording)
{
    bool announced = false;
    for (size_t i = 0; i < recording->info.n_units; i++)
        announced |= recording->units[i].announced;
    for (size_t i = 0; announced && i < recording->info.n_units; i++)
        if (!recording->units[i].announced)
            recording->units[i].trace_id = NO_TRACE_ID;
}

static void settle_clock(struct recording *recording, bool has_clock, bool trusted)
{
    size_t n_events;
    const struct perfdata_event *events = perfdata_reader_events(recording->reader, &n_events);
    for (size_t i = 0; i < n_events; i++)
        if (events[i].attr.type == recording->info.pmu_type) {
            recording->config |= events[i].attr.config;
            has_clock &= !events[i].attr.use_clockid;
        }
    recording->timed = recording->config & CS_ETM_TIMESTAMPS;
    for (size_t i = 0; i < recording->info.n_units; i++) {
        const struct cs_etm_unit *unit = &recording->info.units[i];
        recording->timed |= unit->kind != CS_ETM_V3 && (unit->config & TRCCONFIGR_TIMESTAMPS);
        has_clock &= unit->timestamp_source == 1;
    }
    recording->kernel_time = recording->timed && (has_clock || trusted);
}

static bool feature_is(const struct recording *recording, enum perfdata_feature feature, const char *wanted)
{
    char text[sizeof(struct utsname)];
    return perfdata_reader_text(recording->reader, feature, text, sizeof text, NULL) >= 0 &&
           strcmp(text, wanted) == 0;
}

static bool ran_this_kernel(const struct recording *recording)
{
    struct utsname host;
    return uname(&host) == 0 && feature_is(recording, PERFDATA_FEATURE_ARCH, host.machine) &&
           feature_is(recording, PERFDATA_FEATURE_OSRELEASE, host.release);
}

int recording_open(int fd, const struct recording_options *options, struct recording **opened,
                   struct reason *reason)
{
    AUTO(recording_freep) struct recording *recording = calloc(1, sizeof *recording);
    if (!recording || !(recording->tasks = tasks_new(&recording->files)))
        return reason_set(reason, -ENOMEM, "%m");
    recording->files = (struct code_files){options->symfs, options->vmlinux};
    recording->time_mult = 1;
    recording->time_mask = UINT64_MAX;
    int r = perfdata_reader_open(fd, &recording->reader, reason);
    if (r < 0)
        return r;
    recording->files.same_kernel = ran_this_kernel(recording);

    struct survey survey = {recording, .reason = &recording->damage_reason};
    recording->damage = read_records(&survey);
    if (recording->damage == -ENOMEM || index_streams(recording) < 0 || tasks_settle(recording->tasks) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    if (!recording->units && recording->damage)
        return reason_set(reason, recording->damage, "%s", recording->damage_reason.text);
    if (!recording->units)
        return reason_set(reason, -ENODATA, "it holds no CoreSight trace: record one with -e cs_etm//");
    settle_trace_ids(recording);
    settle_clock(recording, survey.has_clock, options->trust_timestamps);
    *opened = TAKE(recording);
    return 0;
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    tasks_free(recording->tasks);
    code_files_release(&recording->files);
    free(recording->streams);
    free(recording->pieces);
    free(recording->units);
    cs_etm_info_release(&recording->info);
    perfdata_reader_free(recording->reader);
    free(recording);
}

uint64_t recording_time(const struct recording *recording, uint64_t timestamp)
{
    uint64_t cycles = recording->time_cycles + ((timestamp - recording->time_cycles) & recording->time_mask);
    return recording->time_zero +
           (uint64_t)((unsigned __int128)cycles * recording->time_mult >> recording->time_shift);
}

static int compare_streams(const void *left, const void *right)
{
    const struct stream *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

const struct stream *recording_stream(const struct recording *recording, int cpu, int tid)
{
    struct stream wanted = {stream_key(cpu, tid)};
    const struct stream *found =
        bsearch(&wanted, recording->streams, recording->n_streams, sizeof wanted, compare_streams);
    return found || cpu < 0 ? found : recording_stream(recording, -1, tid);
}

const struct unit *recording_unit(const struct recording *recording, int cpu)
{
    if (!recording->units || cpu < 0)
        return NULL;
    return bsearch(&(struct unit){.cpu = cpu}, recording->units, recording->info.n_units, sizeof(struct unit),
                   compare_units);
}

const struct unit *recording_source(const struct recording *recording, int trace_id, const struct unit *near)
{
    if (near && near->trace_id == trace_id)
        return near;
    for (const struct unit *unit = recording->units; unit < recording->units + recording->info.n_units;
         unit++)
        if (unit->trace_id == trace_id && (!near || !near->announced || unit->sink == near->sink))
            return unit;
    return NULL;
}
