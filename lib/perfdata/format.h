/* The layout of a perf.data file, in the byte order of x86-64 and arm64. Records are in records.h. */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

#define PERFDATA_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" */

struct perfdata_section {
    uint64_t offset, size;
};

/* A piped file has only `magic` and `size`, and carries its attrs and features as records. */
struct perfdata_file_header {
    uint64_t magic, size;
    uint64_t attr_size; /* of one entry of `attrs`: an attr, then the section of its ids */
    struct perfdata_section attrs, data, unused;
    uint64_t features[4]; /* for each set bit, a section follows the data */
};

#define PERFDATA_PIPE_HEADER_SIZE offsetof(struct perfdata_file_header, attr_size)

enum perfdata_feature {
    PERFDATA_FEATURE_TRACING_DATA = 1,
    PERFDATA_FEATURE_BUILD_ID = 2,
    PERFDATA_FEATURE_HOSTNAME = 3,
    PERFDATA_FEATURE_OSRELEASE = 4,
    PERFDATA_FEATURE_VERSION = 5,
    PERFDATA_FEATURE_ARCH = 6,
    PERFDATA_FEATURE_NRCPUS = 7,
    PERFDATA_FEATURE_TOTAL_MEM = 10,
    PERFDATA_FEATURE_CMDLINE = 11,
    PERFDATA_FEATURE_EVENT_DESC = 12,
    PERFDATA_FEATURE_PMU_MAPPINGS = 16,
    PERFDATA_FEATURE_GROUP_DESC = 17,
    PERFDATA_FEATURE_AUXTRACE = 18,
    PERFDATA_FEATURES = 256,
};

/* One attr of a file, with the ids that the kernel gave to its fds. */
struct perfdata_event {
    struct perf_event_attr attr;
    uint64_t *ids;
    size_t n_ids;
    const char *name; /* for the writer; may be NULL */
};
