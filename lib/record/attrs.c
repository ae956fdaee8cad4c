#include "lib/record/attrs.h"

#include <limits.h>

#include "lib/events/evlist.h"

#define DEFAULT_FREQUENCY_HZ 4000

#ifdef __x86_64__
#define DWARF_REGISTERS 0xff0fff /* all but DS, ES, FS and GS, which the kernel refuses */
#define FP_REGISTERS 0
#else
#define DWARF_REGISTERS ((UINT64_C(1) << 33) - 1)
#define FP_REGISTERS (UINT64_C(1) << 30) /* a leaf's caller is only in the link register */
#endif

static void set_common(struct perf_event_attr *attr, const struct sampling *sampling)
{
    attr->sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    if (sampling->with_cpu)
        attr->sample_type |= PERF_SAMPLE_CPU;
    attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID;
    if (sampling->reads_lost)
        attr->read_format |= PERF_FORMAT_LOST;
    attr->sample_id_all = 1;
    attr->inherit = sampling->inherit;
    attr->watermark = 1;
    attr->wakeup_watermark = sampling->wakeup_bytes;
}

static void set_rate(struct perf_event_attr *attr, const struct sampling *sampling)
{
    if (attr->sample_period)
        return;
    bool every_hit = attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_BREAKPOINT;
    attr->freq = sampling->frequency_hz || (!sampling->period && !every_hit);
    attr->sample_period = attr->freq ? sampling->frequency_hz ?: DEFAULT_FREQUENCY_HZ : sampling->period ?: 1;
}

static void set_call_graph(struct perf_event_attr *attr, const struct sampling *sampling)
{
    if (sampling->call_graph == CALL_GRAPH_NONE)
        return;
    bool dwarf = sampling->call_graph == CALL_GRAPH_DWARF;
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    attr->sample_regs_user = dwarf ? DWARF_REGISTERS : FP_REGISTERS;
    if (attr->sample_regs_user)
        attr->sample_type |= PERF_SAMPLE_REGS_USER;
    if (dwarf) {
        attr->sample_type |= PERF_SAMPLE_STACK_USER;
        attr->sample_stack_user = sampling->stack_bytes;
        attr->exclude_callchain_user = 1;
    }
}

void attrs_set_sampling(struct perf_event_attr *attr, const struct sampling *sampling,
                        enum sampling_role role)
{
    set_common(attr, sampling);
    if (role == SAMPLING_TRACE) {
        /* Each CPU has its own trace unit, so the decoder needs the CPU of each AUX record. */
        attr->sample_type |= PERF_SAMPLE_CPU;
        attr->sample_period = 1;
        attr->freq = 0;
        return;
    }

    if (role != SAMPLING_MEMBER)
        set_rate(attr, sampling);
    if (role != SAMPLING_ALONE) {
        attr->sample_type |= PERF_SAMPLE_READ;
        attr->read_format |= PERF_FORMAT_GROUP;
    }
    /* Asked for the period, a software event with a fixed one would sample every hit. */
    if (attr->freq || attr->sample_period <= 1)
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    if (attr->type == PERF_TYPE_TRACEPOINT)
        attr->sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_CPU;
    if (sampling->with_address)
        attr->sample_type |= PERF_SAMPLE_ADDR;
    set_call_graph(attr, sampling);
    attr->inherit_stat = sampling->thread_counts;
    attr->write_backward = sampling->overwrite;
}

struct perf_event_attr attrs_dummy(void)
{
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
}

/*
 * The daemon adds build ids itself. attr.build_id needs Linux 5.12, and with it many kernels mark the MMAP2
 * records of other programs' events as having one too.
 */
struct perf_event_attr attrs_tracking(const struct sampling *sampling)
{
    struct perf_event_attr attr = attrs_dummy();
    set_common(&attr, sampling);
    attr.sample_period = 1;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.ksymbol = 1;
    /* Unwinders find a program's tables through its data mappings. */
    attr.mmap_data = sampling->call_graph == CALL_GRAPH_DWARF || sampling->with_address;
    return attr;
}

bool attrs_kernel_reads_lost(void)
{
    /* The kernel checks the attr before the group's fd, so this opens nothing. */
    struct perf_event_attr attr = attrs_dummy();
    attr.read_format = PERF_FORMAT_LOST;
    return evspec_open("dummy", &attr, 0, -1, INT_MAX, 0, NULL) == -EBADF;
}
