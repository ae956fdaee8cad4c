/* What a recording asks of the kernel. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#define SAMPLING_STACK_MAX 65528

enum call_graph {
    CALL_GRAPH_NONE,
    CALL_GRAPH_FP,
    CALL_GRAPH_DWARF,
};

struct sampling {
    uint64_t frequency_hz, period; /* at most one is set */
    enum call_graph call_graph;
    uint32_t stack_bytes; /* copied for CALL_GRAPH_DWARF */
    uint32_t wakeup_bytes;
    bool inherit, overwrite, thread_counts;
    bool with_cpu, with_address;
    bool reads_lost; /* the kernel has PERF_FORMAT_LOST */
};

enum sampling_role {
    SAMPLING_ALONE,  /* samples for itself, in a group or not */
    SAMPLING_LEADER, /* samples its group's counts: :S */
    SAMPLING_MEMBER, /* only counts, for such a leader */
    SAMPLING_TRACE,  /* fills an AUX buffer */
};

/* Completes the attr of an event that the user named. A period or frequency that it has already stays. */
void attrs_set_sampling(struct perf_event_attr *attr, const struct sampling *sampling,
                        enum sampling_role role);

/* The event that samples nothing, and reports forks, names, mappings and exits. */
struct perf_event_attr attrs_tracking(const struct sampling *sampling);

/* An event that does nothing at all. */
struct perf_event_attr attrs_dummy(void);

bool attrs_kernel_reads_lost(void);
