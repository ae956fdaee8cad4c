/* The records of a perf ring buffer and of a perf.data file. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

#define PERFDATA_RECORD_MAX UINT16_MAX

/* Types that user space adds to the kernel's PERF_RECORD_*. They have no sample id. */
enum {
    PERFDATA_RECORD_ATTR = 64,
    PERFDATA_RECORD_TRACING_DATA = 66,
    PERFDATA_RECORD_BUILD_ID = 67,
    PERFDATA_RECORD_FINISHED_ROUND = 68,
    PERFDATA_RECORD_ID_INDEX = 69,
    PERFDATA_RECORD_AUXTRACE_INFO = 70,
    PERFDATA_RECORD_AUXTRACE = 71,
    PERFDATA_RECORD_TIME_CONVERSION = 79,
    PERFDATA_RECORD_FEATURE = 80,
    PERFDATA_RECORD_COMPRESSED = 81,
    PERFDATA_RECORD_FINISHED_INIT = 82,
    PERFDATA_RECORD_COMPRESSED2 = 83,
};

struct perfdata_mmap {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t start, size, offset;
    char path[];
};

struct perfdata_mmap2 {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t start, size, offset;
    union {
        struct {
            uint32_t major, minor;
            uint64_t inode, generation;
        };
        struct { /* with PERF_RECORD_MISC_MMAP_BUILD_ID */
            uint8_t build_id_size, reserved[3], build_id[20];
        };
    };
    uint32_t prot, flags;
    char path[];
};

struct perfdata_comm {
    struct perf_event_header header;
    int32_t pid, tid;
    char name[];
};

/* PERF_RECORD_FORK and PERF_RECORD_EXIT. */
struct perfdata_task {
    struct perf_event_header header;
    int32_t pid, ppid, tid, ptid;
    uint64_t time;
};

/* PERF_RECORD_ITRACE_START, and the other task of PERF_RECORD_SWITCH_CPU_WIDE. */
struct perfdata_thread {
    struct perf_event_header header;
    int32_t pid, tid;
};

struct perfdata_lost {
    struct perf_event_header header;
    uint64_t id, lost;
};

/* PERF_RECORD_LOST_SAMPLES, and the hardware id of PERF_RECORD_AUX_OUTPUT_HW_ID. */
struct perfdata_number {
    struct perf_event_header header;
    uint64_t value;
};

struct perfdata_aux {
    struct perf_event_header header;
    uint64_t offset, size, flags;
};

struct perfdata_ksymbol {
    struct perf_event_header header;
    uint64_t start;
    uint32_t size;
    uint16_t type, flags;
    char name[];
};

/* The time_* members of struct perf_event_mmap_page. Older files end after `zero`. */
struct perfdata_time_conversion {
    struct perf_event_header header;
    uint64_t shift, mult, zero, cycles, mask;
    uint8_t has_zero, is_short, reserved[6];
};

struct perfdata_auxtrace_info {
    struct perf_event_header header;
    uint32_t type, reserved;
    uint64_t words[];
};

/* `size` bytes of trace follow, which header.size leaves out. `offset` is their place in the AUX stream. */
struct perfdata_auxtrace {
    struct perf_event_header header;
    uint64_t size, offset, reference;
    uint32_t index;
    int32_t tid, cpu;
    uint32_t reserved;
};

union perfdata_record {
    struct perf_event_header header;
    struct perfdata_mmap mmap;
    struct perfdata_mmap2 mmap2;
    struct perfdata_comm comm;
    struct perfdata_task task;
    struct perfdata_thread thread;
    struct perfdata_lost lost;
    struct perfdata_number number;
    struct perfdata_aux aux;
    struct perfdata_ksymbol ksymbol;
    struct perfdata_auxtrace_info auxtrace_info;
    struct perfdata_auxtrace auxtrace;
};

/* Where and when a record arose. What the attr does not ask for is -1 (pid, tid, cpu) or 0. */
struct perfdata_sample_id {
    int32_t pid, tid, cpu;
    uint64_t time, id;
};

#define PERFDATA_NO_SAMPLE_ID ((struct perfdata_sample_id){.pid = -1, .tid = -1, .cpu = -1})

/* The pointers lead into the record. */
struct perfdata_sample {
    struct perfdata_sample_id id;
    uint64_t ip, address, period;
    const uint64_t *counts; /* laid out by attr.read_format */
    const uint64_t *callchain;
    size_t callchain_size;
    const void *raw;
    size_t raw_size;
    uint64_t regs_abi;
    const uint64_t *regs; /* one for each bit of attr.sample_regs_user, or NULL */
    const void *stack;
    size_t stack_size; /* the part that the kernel filled */
};

/* Parses a PERF_RECORD_SAMPLE, as far as the user stack. -EBADMSG if it is too short. */
int perfdata_parse_sample(const struct perf_event_attr *attr, const union perfdata_record *record,
                          struct perfdata_sample *sample);

/*
 * Checks that a record of any type is long enough for its struct above and that its text ends, and finds its
 * sample id. `attr` may be NULL if the record has none. -EBADMSG if it is damaged.
 */
int perfdata_parse_record(const struct perf_event_attr *attr, const union perfdata_record *record,
                          struct perfdata_sample_id *id);

/* The id that says which attr a kernel record belongs to, or 0. Any attr of the file will do. */
uint64_t perfdata_record_id(const struct perf_event_attr *attr, const union perfdata_record *record);

/*
 * Appends a record: `size` bytes of `fixed`, which begin with the header, then `text` unless it is NULL, then
 * the sample id unless `attr` is NULL. Sets header.size; a record that cannot fit fails the buffer.
 */
void perfdata_add_record(struct buffer *out, const void *fixed, size_t size, const char *text,
                         const struct perf_event_attr *attr, const struct perfdata_sample_id *id);

/* Replaces the device and inode by as much of the id as fits. A size of 0 marks the record as having none. */
void perfdata_set_build_id(struct perfdata_mmap2 *record, const uint8_t *id, size_t size);
