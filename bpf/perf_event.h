/* The counts in the kernel's own record of a perf event. They are up to date while it is off. */
#pragma once

#include "bpf/exits_layout.h"
#include "bpf/kernel.h"

struct perf_event___counts {
    struct {
        __u64 value;
    } count;
    __u64 total_time_enabled, total_time_running, id;
    struct perf_event___counts *parent;
} KERNEL_TYPE;

static __always_inline void read_counts(struct perf_event___counts *event, struct exit_counts *counts)
{
    bpf_core_read(&counts->value, sizeof counts->value, &event->count);
    counts->enabled_ns = BPF_CORE_READ(event, total_time_enabled);
    counts->running_ns = BPF_CORE_READ(event, total_time_running);
}
