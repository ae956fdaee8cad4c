#include "daemon/engine/defaults.h"

#include <sched.h>
#include <string.h>

#include "lib/base/clock.h"

/* A real PMU reads in tens of nanoseconds, and one that a hypervisor emulates in microseconds. */
#define READ_COST_MAX_NS 500
#define TIMED_READS 16

/* The least time of a read() on the event's own CPU, or 0 if the event is not on the PMU. */
static uint64_t time_read(int fd)
{
    uint64_t least = UINT64_MAX, count;
    for (int i = 0; i < TIMED_READS; i++) {
        uint64_t start = clock_ns(CLOCK_MONOTONIC);
        if (read(fd, &count, sizeof count) != sizeof count)
            return 0;
        uint64_t took = clock_ns(CLOCK_MONOTONIC) - start;
        least = MIN(least, took);
    }
    return MAX(least, 1);
}

static uint64_t time_system_call(int cpu)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_DUMMY};
    AUTO(closep) int fd = evspec_open("dummy", &attr, -1, cpu, -1, 0, NULL);
    return fd < 0 ? 0 : time_read(fd);
}

/* Pinned events push others aside, so only what holds a counter for good, such as the watchdog, is in the
 * way. */
static void try_events(struct defaults *defaults, struct planned **events, int cpu)
{
    int fds[DEFAULT_HARDWARE_COUNT];
    uint64_t overhead_ns = time_system_call(cpu);
    bool any_ran = false;
    for (int i = 0; i < DEFAULT_HARDWARE_COUNT; i++) {
        fds[i] = -1;
        const struct evspec_pmu *pmu =
            !events[i] || events[i]->absent.text[0] ? NULL : evspec_pmu_of(events[i]->spec, cpu);
        if (!pmu)
            continue;
        struct perf_event_attr attr = pmu->attr;
        attr.pinned = 1;
        fds[i] = evspec_open(events[i]->spec->name, &attr, -1, cpu, -1, 0, NULL);
        uint64_t read_ns = fds[i] < 0 ? 0 : time_read(fds[i]);
        if (read_ns > overhead_ns + READ_COST_MAX_NS)
            reason_format(&defaults->left_out[i], 0,
                          "left out of the defaults: a read costs %llu ns on this PMU, which may be virtual",
                          (unsigned long long)(read_ns - overhead_ns));
        else if (fds[i] >= 0 && read_ns == 0 && any_ran)
            reason_format(&defaults->left_out[i], 0,
                          "left out of the defaults: it would have to be multiplexed");
        any_ran = any_ran || read_ns > 0;
    }
    for (int i = 0; i < DEFAULT_HARDWARE_COUNT; i++)
        closep(&fds[i]);
}

static void try_on_this_cpu(struct defaults *defaults, struct planned **events)
{
    cpu_set_t before, here;
    int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof before, &before) < 0)
        return;
    CPU_ZERO(&here);
    CPU_SET(cpu, &here);
    sched_setaffinity(0, sizeof here, &here);
    try_events(defaults, events, cpu);
    sched_setaffinity(0, sizeof before, &before);
}

void defaults_trim(struct defaults *defaults, struct plan *plan)
{
    struct planned **events = plan->default_hardware;
    if (!events[0] && !events[1] && !events[2] && !events[3])
        return;
    if (!defaults->tried)
        try_on_this_cpu(defaults, events);
    defaults->tried = true;
    for (int i = 0; i < DEFAULT_HARDWARE_COUNT; i++)
        if (events[i] && defaults->left_out[i].text[0])
            events[i]->absent = defaults->left_out[i];
}
