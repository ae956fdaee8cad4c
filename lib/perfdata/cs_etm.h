/* CoreSight's metadata: the AUXTRACE_INFO record that describes each CPU's trace unit. */
#pragma once

#include "lib/base/reason.h"
#include "lib/perfdata/records.h"

#define CS_ETM_AUXTRACE_TYPE 3

/* Bits of attr.config. */
#define CS_ETM_BRANCH_BROADCAST (UINT64_C(1) << 8)
#define CS_ETM_CYCLE_ACCURATE (UINT64_C(1) << 12)
#define CS_ETM_CONTEXT_ID (UINT64_C(1) << 14)
#define CS_ETM_CONTEXT_ID_EL2 (UINT64_C(1) << 15)
#define CS_ETM_TIMESTAMPS (UINT64_C(1) << 28)
#define CS_ETM_RETURN_STACK (UINT64_C(1) << 29)

/* In the flags of an AUX record: the trace has no frames. */
#define CS_ETM_AUX_UNFORMATTED 0x100

enum cs_etm_kind {
    CS_ETM_V3, /* ETMv3 or PTM: `idr` tells which */
    CS_ETM_V4,
    CS_ETM_ETE,
};

/* Registers that the kind or the file lacks are 0. */
struct cs_etm_unit {
    enum cs_etm_kind kind;
    int cpu;
    uint64_t config;                             /* ETMCR or TRCCONFIGR */
    uint64_t trace_id;                           /* in the low 7 bits; a hardware-id record overrides it */
    uint64_t ccer, idr;                          /* CS_ETM_V3 */
    uint64_t idr0, idr1, idr2, idr8, authstatus; /* the others */
    uint64_t devarch;                            /* CS_ETM_ETE */
    uint64_t timestamp_source;                   /* 1 if timestamps are the kernel's virtual counter */
};

struct cs_etm_info {
    unsigned version; /* 0, 1 or 2 */
    uint32_t pmu_type;
    bool snapshot;
    struct cs_etm_unit *units;
    size_t n_units;
};

/* -ENOTSUP for another kind of trace or a newer version, -EBADMSG for damage. `offset` is for messages. */
int cs_etm_info_parse(const struct perfdata_auxtrace_info *record, uint64_t offset, struct cs_etm_info *info,
                      struct reason *reason);

/* Suits AUTO(). */
void cs_etm_info_release(struct cs_etm_info *info);

/* Appends the record, in the layout of info->version. */
void cs_etm_info_add(struct buffer *out, const struct cs_etm_info *info);

/* The trace id in the value of a PERF_RECORD_AUX_OUTPUT_HW_ID, or -ENOTSUP for a newer layout. */
int cs_etm_hardware_trace_id(uint64_t value);
