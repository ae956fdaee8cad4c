/* Prepares a cs_etm event from what its PMU's folder in sysfs says. */
#pragma once

#include "lib/base/cpulist.h"
#include "lib/perfdata/cs_etm.h"

#define CORESIGHT_PMU "cs_etm"

struct coresight_request {
    const char *folder;         /* the PMU's */
    const char *sink;           /* NULL lets the kernel choose */
    const struct cpulist *cpus; /* where the target may run */
    bool per_cpu;               /* threads share buffers, so the trace must tell them apart */
};

/* Completes `attr`, checks it against each CPU's trace unit, and describes those for the decoder. */
int coresight_prepare(const struct coresight_request *request, struct perf_event_attr *attr,
                      struct cs_etm_info *info, struct reason *reason);
