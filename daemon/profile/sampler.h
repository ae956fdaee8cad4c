/* One profile in the making: the BPF sampler, its perf events, and a thread that serves it. */
#pragma once

#include "daemon/jobs/target.h"
#include "daemon/profile/kernel_types.h"
#include "lib/base/reason.h"
#include "lib/stacks/stacks.h"
#include "lib/varlink/message.h"

struct sampler;

struct sampler_options {
    const char *event; /* NULL for cycles, or else the CPU clock */
    unsigned frequency;
    bool off_cpu;
    int hierarchy_id;
    const char *debug_directory; /* may be NULL */
    struct kernel_types *kernel_types;

    /* Either a job's target, */
    const struct job_target *target;
    bool from_exec;
    /* or every cgroup for which this says yes, and all below it. It is called on other threads. */
    bool (*choose)(const void *context, const char *path);
    const void *context;
};

struct sampler_totals {
    uint64_t samples;
    uint64_t lost;      /* not in any profile, for want of room */
    uint64_t stalled;   /* finished by the daemon, from a copy of the stack */
    uint64_t kernel_ns; /* that taking them cost the sampled CPUs */
};

/* These block, and belong on a worker. A sampler starts disabled, unless `from_exec`. */
int sampler_new(const struct sampler_options *options, struct sampler **sampler, struct reason *reason);
void sampler_free(struct sampler *sampler);

/* What has been sampled since the last call, with the label "cgroup". With `off_cpu`, call it only once. */
int sampler_take(struct sampler *sampler, struct stacks **profile, struct reason *reason);

/* These do not block. */
void sampler_enable(struct sampler *sampler, bool enabled);
struct sampler_totals sampler_totals(const struct sampler *sampler);

/* NULL without memory. */
struct json_object *sampler_totals_json(struct sampler_totals totals);
#define SAMPLER_TOTALS_IDL "samples: ?int, lost: ?int, stalled: ?int, kernelNs: ?int"
