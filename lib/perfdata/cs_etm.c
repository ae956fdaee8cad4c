/*
 * The record is a list of 64-bit words: version, PMU type and number of units, snapshot flag; then for each
 * unit its magic, its CPU, from version 1 on its number of registers, and the registers.
 */
#include "lib/perfdata/cs_etm.h"

#include <inttypes.h>
#include <stddef.h>

#include "lib/base/basics.h"
#include "lib/base/cpulist.h"
#include "lib/perfdata/writer.h"

#define NEWEST_VERSION 2
#define GLOBAL_WORDS 3
#define AT(member) offsetof(struct cs_etm_unit, member)

static const struct layout {
    uint64_t magic;
    size_t n_needed, n_known; /* registers */
    size_t members[9];
} layouts[] = {
    [CS_ETM_V3] = {0x3030303030303030, 4, 4, {AT(config), AT(trace_id), AT(ccer), AT(idr)}},
    [CS_ETM_V4] = {0x4040404040404040,
                   7,
                   8,
                   {AT(config), AT(trace_id), AT(idr0), AT(idr1), AT(idr2), AT(idr8), AT(authstatus),
                    AT(timestamp_source)}},
    [CS_ETM_ETE] = {0x5050505050505050,
                    8,
                    9,
                    {AT(config), AT(trace_id), AT(idr0), AT(idr1), AT(idr2), AT(idr8), AT(authstatus),
                     AT(devarch), AT(timestamp_source)}},
};

/* Returns the number of words that the unit takes, or 0 if it is damaged. */
static size_t parse_unit(const uint64_t *words, size_t n_words, unsigned version, struct cs_etm_unit *unit)
{
    size_t kind = 0, n_leading = version == 0 ? 2 : 3;
    if (n_words < n_leading)
        return 0;
    while (kind < ARRAY_SIZE(layouts) && layouts[kind].magic != words[0])
        kind++;
    if (kind == ARRAY_SIZE(layouts) || words[1] >= CPULIST_MAX)
        return 0;

    const struct layout *layout = &layouts[kind];
    uint64_t n_registers = version == 0 ? layout->n_needed : words[2];
    if (n_registers < layout->n_needed || n_registers > n_words - n_leading)
        return 0;
    *unit = (struct cs_etm_unit){.kind = kind, .cpu = (int)words[1]};
    for (size_t i = 0; i < MIN(n_registers, layout->n_known); i++)
        memcpy((char *)unit + layout->members[i], &words[n_leading + i], sizeof *words);
    return n_leading + n_registers;
}

static int damaged(struct reason *reason, uint64_t record_offset, size_t word)
{
    return reason_set(reason, -EBADMSG, "damaged at offset %" PRIu64 ": the CoreSight metadata is not valid",
                      record_offset + sizeof(struct perfdata_auxtrace_info) + word * sizeof(uint64_t));
}

int cs_etm_info_parse(const struct perfdata_auxtrace_info *record, uint64_t offset, struct cs_etm_info *info,
                      struct reason *reason)
{
    const uint64_t *words = record->words;
    size_t n_words = (record->header.size - sizeof *record) / sizeof *words;
    if (record->type != CS_ETM_AUXTRACE_TYPE)
        return reason_set(reason, -ENOTSUP, "the trace is not CoreSight's, but of type %u", record->type);
    if (n_words < GLOBAL_WORDS)
        return damaged(reason, offset, 0);
    if (words[0] > NEWEST_VERSION)
        return reason_set(reason, -ENOTSUP,
                          "the CoreSight metadata at offset %" PRIu64 " has version %" PRIu64
                          ", and the newest known is %d",
                          offset, words[0], NEWEST_VERSION);

    struct cs_etm_info found = {
        .version = words[0], .pmu_type = words[1] >> 32, .snapshot = words[2], .n_units = (uint32_t)words[1]};
    if (found.n_units == 0 || found.n_units > n_words)
        return damaged(reason, offset, 1);
    AUTO(freep) struct cs_etm_unit *units = calloc(found.n_units, sizeof *units);
    if (!units)
        return reason_set(reason, -ENOMEM, "out of memory");
    for (size_t i = 0, at = GLOBAL_WORDS; i < found.n_units; i++) {
        size_t taken = parse_unit(words + at, n_words - at, found.version, &units[i]);
        if (taken == 0)
            return damaged(reason, offset, at);
        at += taken;
    }
    found.units = TAKE(units);
    *info = found;
    return 0;
}

void cs_etm_info_release(struct cs_etm_info *info)
{
    free(info->units);
    *info = (struct cs_etm_info){0};
}

void cs_etm_info_add(struct buffer *out, const struct cs_etm_info *info)
{
    AUTO(buffer_release) struct buffer record = {0};
    struct perfdata_auxtrace_info start = {.header.type = PERFDATA_RECORD_AUXTRACE_INFO,
                                           .type = CS_ETM_AUXTRACE_TYPE};
    buffer_add(&record, &start, sizeof start);
    perfdata_add_u64(&record, info->version);
    perfdata_add_u64(&record, (uint64_t)info->pmu_type << 32 | info->n_units);
    perfdata_add_u64(&record, info->snapshot);

    for (const struct cs_etm_unit *unit = info->units; unit < info->units + info->n_units; unit++) {
        const struct layout *layout = &layouts[unit->kind];
        size_t n_registers = info->version == 0 ? layout->n_needed : layout->n_known;
        perfdata_add_u64(&record, layout->magic);
        perfdata_add_u64(&record, (uint64_t)unit->cpu);
        if (info->version > 0)
            perfdata_add_u64(&record, n_registers);
        for (size_t i = 0; i < n_registers; i++)
            buffer_add(&record, (const char *)unit + layout->members[i], sizeof(uint64_t));
    }
    if (record.failed)
        out->failed = true;
    else
        perfdata_add_record(out, record.data, record.size, NULL, NULL, NULL);
}

int cs_etm_hardware_trace_id(uint64_t value)
{
    return value >> 60 ? -ENOTSUP : (int)(value & 0x7f);
}
