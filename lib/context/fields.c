/* What the figures are called. It is apart from their reading, so that perfctl starts without libcgroup. */

#include <strings.h>

#include "lib/context/context.h"

const char *const context_kind_names[CONTEXT_KINDS] = {"cpu", "memory", "io", "pressure"};

const struct context_field_info context_fields[CONTEXT_FIELDS] = {
    {"periods", CONTEXT_COUNTER, "cpu_periods_total", "Periods of the CPU quota in which it wanted to run."},
    {"throttledPeriods", CONTEXT_COUNTER, "cpu_throttled_periods_total",
     "Periods in which its CPU quota ran out."},
    {"throttledNs", CONTEXT_COUNTER_NS, "cpu_throttled_seconds_total", "Time held back by its CPU quota."},
    {"memoryBytes", CONTEXT_GAUGE, "memory_bytes", "Memory in use, with the page cache."},
    {"memoryLimitBytes", CONTEXT_GAUGE, "memory_limit_bytes", "Its own memory limit, if it has one."},
    {"oomKills", CONTEXT_COUNTER, "oom_kills_total", "Processes killed for lack of memory."},
    {"readBytes", CONTEXT_COUNTER, "io_read_bytes_total", "Bytes read from block devices."},
    {"writeBytes", CONTEXT_COUNTER, "io_written_bytes_total", "Bytes written to block devices."},
    {"reads", CONTEXT_COUNTER, "io_reads_total", "Reads from block devices."},
    {"writes", CONTEXT_COUNTER, "io_writes_total", "Writes to block devices."},
    {"cpuSomeNs", CONTEXT_COUNTER_NS, "pressure_cpu_some_seconds_total",
     "Time that some task waited for a CPU."},
    {"cpuFullNs", CONTEXT_COUNTER_NS, "pressure_cpu_full_seconds_total",
     "Time that all tasks waited for a CPU."},
    {"memorySomeNs", CONTEXT_COUNTER_NS, "pressure_memory_some_seconds_total",
     "Time that some task waited for memory."},
    {"memoryFullNs", CONTEXT_COUNTER_NS, "pressure_memory_full_seconds_total",
     "Time that all tasks waited for memory."},
    {"ioSomeNs", CONTEXT_COUNTER_NS, "pressure_io_some_seconds_total", "Time that some task waited for I/O."},
    {"ioFullNs", CONTEXT_COUNTER_NS, "pressure_io_full_seconds_total", "Time that all tasks waited for I/O."},
    {"cpuSomeAvg10", CONTEXT_HUNDREDTHS},
    {"memorySomeAvg10", CONTEXT_HUNDREDTHS},
    {"ioSomeAvg10", CONTEXT_HUNDREDTHS},
};

unsigned context_kind_bit(const char *name)
{
    for (unsigned kind = 0; kind < CONTEXT_KINDS; kind++)
        if (strcasecmp(name, context_kind_names[kind]) == 0)
            return 1U << kind;
    return 0;
}
