/* What the cgroup controllers know of a cgroup: throttling, memory, I/O and pressure. On v1 and v2. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum context_kind {
    CONTEXT_CPU,
    CONTEXT_MEMORY,
    CONTEXT_IO,
    CONTEXT_PRESSURE,
    CONTEXT_KINDS
};

extern const char *const context_kind_names[CONTEXT_KINDS];

/* The kind's bit, or 0. Ignores letter case. */
unsigned context_kind_bit(const char *name);

enum context_field {
    CONTEXT_PERIODS,
    CONTEXT_THROTTLED_PERIODS,
    CONTEXT_THROTTLED_NS,
    CONTEXT_MEMORY_BYTES,
    CONTEXT_MEMORY_LIMIT_BYTES,
    CONTEXT_OOM_KILLS,
    CONTEXT_READ_BYTES,
    CONTEXT_WRITE_BYTES,
    CONTEXT_READS,
    CONTEXT_WRITES,
    CONTEXT_CPU_SOME_NS,
    CONTEXT_CPU_FULL_NS,
    CONTEXT_MEMORY_SOME_NS,
    CONTEXT_MEMORY_FULL_NS,
    CONTEXT_IO_SOME_NS,
    CONTEXT_IO_FULL_NS,
    CONTEXT_CPU_SOME_AVG10,
    CONTEXT_MEMORY_SOME_AVG10,
    CONTEXT_IO_SOME_AVG10,
    CONTEXT_FIELDS,
};

enum context_form {
    CONTEXT_COUNTER,
    CONTEXT_COUNTER_NS,
    CONTEXT_GAUGE,
    CONTEXT_HUNDREDTHS, /* of a percent */
};

struct context_field_info {
    const char *member; /* in JSON */
    enum context_form form;
    const char *metric, *help; /* or NULL */
};

extern const struct context_field_info context_fields[CONTEXT_FIELDS];

struct context {
    uint32_t present; /* a bit for each field */
    uint64_t values[CONTEXT_FIELDS];
};

/* Where the controllers are mounted: an fd each, or -1. */
struct context_mounts {
    int v2, v1[CONTEXT_KINDS];
};

/* `v2_mount` may be NULL. Reads the mount table. */
void context_mounts_open(struct context_mounts *mounts, const char *v2_mount);
void context_mounts_close(struct context_mounts *mounts);

/*
 * `kinds` has a bit for each. A controller that is on v1 is read there, in the cgroup of the same path.
 * What cannot be read, as when the cgroup is gone, is absent.
 */
void context_read(const struct context_mounts *mounts, const char *path, unsigned kinds,
                  struct context *context);
