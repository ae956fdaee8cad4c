/* The perf event that makes the sampler run, on every CPU. Calls block. */
#pragma once

#include "lib/events/evlist.h"

#define TRIGGER_FREQUENCY_MAX 10000

struct trigger_fd {
    int fd, cpu;
    size_t pmu;
    uint64_t enabled_ns;
};

/* Zeroed is closed. */
struct trigger {
    struct evlist list; /* of one event */
    bool measures_time; /* a sample stands for one period of CPU time */
    uint64_t period_ns; /* 0 if a number of events makes a sample */
    int program_fd;
    struct trigger_fd *fds;
    size_t n_fds, capacity;
};

/* With no `event`: cycles, or the CPU clock where those cannot be sampled. */
int trigger_choose(struct trigger *trigger, const char *event, unsigned frequency, struct reason *reason);

static inline bool trigger_is_tracepoint(const struct trigger *trigger)
{
    return trigger->list.n_events && trigger->list.events[0].pmus[0].attr.type == PERF_TYPE_TRACEPOINT;
}

int trigger_attach(struct trigger *trigger, int program_fd, struct reason *reason);

/* Follows CPUs that came online since the last call. */
void trigger_refresh(struct trigger *trigger);

void trigger_release(struct trigger *trigger);
