/* A histogram of durations. Bucket 0 is below one unit, and bucket N from 2^(N-1) to 2^N units. */
#pragma once

#include <stdint.h>

#define LATENCY_BUCKETS 65

struct latency {
    uint64_t unit_ns;
    uint64_t count, total_ns, min_ns, max_ns;
    uint64_t buckets[LATENCY_BUCKETS];
};

static inline void latency_add(struct latency *latency, uint64_t ns)
{
    if (latency->count++ == 0 || ns < latency->min_ns)
        latency->min_ns = ns;
    if (ns > latency->max_ns)
        latency->max_ns = ns;
    latency->total_ns += ns;
    uint64_t units = ns / latency->unit_ns;
    latency->buckets[units ? 64 - __builtin_clzll(units) : 0]++;
}
