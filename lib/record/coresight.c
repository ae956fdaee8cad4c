#include "lib/record/coresight.h"

#include "lib/base/basics.h"
#include "lib/base/file.h"

/* The oldest version that carries all we know. Newer perf follows hardware-id records in any. */
#define METADATA_VERSION 1
#define DEVARCH_ETE 0x5a13
#define SINK_ID_MASK UINT64_C(0xffffffff)
#define CONTEXT_IDS (CS_ETM_CONTEXT_ID | CS_ETM_CONTEXT_ID_EL2)

static int read_number(int dir_fd, const char *path, int base, uint64_t *value)
{
    AUTO(freep) char *line = NULL;
    int r = file_read_line(dir_fd, path, &line);
    if (r < 0)
        return r;
    char *end;
    uint64_t number = strtoull(line, &end, base);
    if (end == line)
        return -EBADMSG;
    *value = number;
    return 0;
}

static int read_registers(int cpu_fd, struct cs_etm_unit *unit)
{
    if (read_number(cpu_fd, "trcidr/trcidr0", 16, &unit->idr0) == -ENOENT) {
        unit->kind = CS_ETM_V3;
        return read_number(cpu_fd, "mgmt/etmccer", 16, &unit->ccer)
                   ?: read_number(cpu_fd, "mgmt/etmidr", 16, &unit->idr);
    }
    /* Older kernels have neither of these two. */
    unit->timestamp_source = UINT64_MAX;
    read_number(cpu_fd, "ts_source", 10, &unit->timestamp_source);
    read_number(cpu_fd, "mgmt/trcdevarch", 16, &unit->devarch);
    unit->kind = (unit->devarch & 0xffff) == DEVARCH_ETE ? CS_ETM_ETE : CS_ETM_V4;

    const struct {
        const char *path;
        uint64_t *value;
    } registers[] = {
        {"trcidr/trcidr0", &unit->idr0},           {"trcidr/trcidr1", &unit->idr1},
        {"trcidr/trcidr2", &unit->idr2},           {"trcidr/trcidr8", &unit->idr8},
        {"mgmt/trcauthstatus", &unit->authstatus},
    };
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(registers); i++)
        r = read_number(cpu_fd, registers[i].path, 16, registers[i].value);
    return r;
}

static int read_unit(int pmu_fd, int cpu, struct cs_etm_unit *unit, struct reason *reason)
{
    char name[16];
    snprintf(name, sizeof name, "cpu%d", cpu);
    AUTO(closep) int cpu_fd = openat(pmu_fd, name, O_PATH | O_CLOEXEC);
    if (cpu_fd < 0)
        return reason_set(reason, -ENODEV,
                          "CPU %d has no CoreSight trace unit: load its driver, or leave it out with -C",
                          cpu);

    /* The id that kernels give when they do not announce another. */
    *unit = (struct cs_etm_unit){.cpu = cpu, .trace_id = 0x10 + 2 * (cpu % 48)};
    int r = read_registers(cpu_fd, unit);
    return r < 0 ? reason_set(reason, r, "cannot read the registers of CPU %d's trace unit: %m", cpu) : 0;
}

/* The bits of attr.config that a unit lacks. The kernel would drop them without a word. */
static uint64_t lacking_options(const struct cs_etm_unit *unit)
{
    if (unit->kind == CS_ETM_V3)
        return CONTEXT_IDS | (unit->ccer >> 22 & 1 ? 0 : CS_ETM_TIMESTAMPS);
    bool timestamps = unit->idr0 >> 24 & 0x1f;
    bool context_id = (unit->idr2 >> 5 & 0x1f) == 4;
    bool context_id_el2 = (unit->idr2 >> 29 & 3) && (unit->idr2 >> 10 & 0x1f) >= 4;
    return (timestamps ? 0 : CS_ETM_TIMESTAMPS) | (context_id ? 0 : CS_ETM_CONTEXT_ID) |
           (context_id_el2 ? 0 : CS_ETM_CONTEXT_ID_EL2);
}

/* TRCCONFIGR, as the kernel will set it. */
static uint64_t v4_config(uint64_t options)
{
    static const struct {
        uint64_t option, bits;
    } table[] = {
        {CS_ETM_BRANCH_BROADCAST, 1 << 3}, {CS_ETM_CYCLE_ACCURATE, 1 << 4},
        {CS_ETM_CONTEXT_ID, 1 << 6},       {CS_ETM_CONTEXT_ID_EL2, 1 << 7 | 1 << 15},
        {CS_ETM_TIMESTAMPS, 1 << 11},      {CS_ETM_RETURN_STACK, 1 << 12},
    };
    uint64_t config = 0;
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        config |= options & table[i].option ? table[i].bits : 0;
    return config;
}

/* Which register holds the thread id depends on the exception level that the kernel runs at. */
static uint64_t context_id_option(int pmu_fd)
{
    AUTO(freep) char *format = NULL;
    bool el2 = file_read_line(pmu_fd, "format/contextid", &format) == 0 && strcmp(format, "config:15") == 0;
    return el2 ? CS_ETM_CONTEXT_ID_EL2 : CS_ETM_CONTEXT_ID;
}

static int choose_sink(int pmu_fd, const char *sink, struct perf_event_attr *attr, struct reason *reason)
{
    AUTO(closep) int sinks_fd = openat(pmu_fd, "sinks", O_PATH | O_CLOEXEC);
    uint64_t id;
    if (strchr(sink, '/') || read_number(sinks_fd, sink, 16, &id) < 0)
        return reason_set(
            reason, -ENOENT,
            "there is no CoreSight sink \"%s\": see /sys/bus/event_source/devices/cs_etm/sinks, or name none",
            sink);
    attr->config2 = (attr->config2 & ~SINK_ID_MASK) | (id & SINK_ID_MASK);
    return 0;
}

int coresight_prepare(const struct coresight_request *request, struct perf_event_attr *attr,
                      struct cs_etm_info *info, struct reason *reason)
{
    AUTO(closep) int pmu_fd = open(request->folder, O_PATH | O_CLOEXEC);
    if (pmu_fd < 0)
        return reason_set(reason, negative_errno(), "this host has no CoreSight: cannot open %s: %m",
                          request->folder);
    AUTO(freep) struct cs_etm_unit *units = calloc(cpulist_count(request->cpus), sizeof *units);
    if (!units)
        return reason_set(reason, -ENOMEM, "out of memory");

    size_t n_units = 0;
    uint64_t extras = request->per_cpu
                          ? CS_ETM_TIMESTAMPS | (attr->config & CONTEXT_IDS ? 0 : context_id_option(pmu_fd))
                          : 0;
    CPULIST_FOREACH (cpu, request->cpus) {
        int r = read_unit(pmu_fd, cpu, &units[n_units], reason);
        if (r < 0)
            return r;
        uint64_t lacking = lacking_options(&units[n_units++]);
        if (attr->config & lacking)
            return reason_set(reason, -EOPNOTSUPP, "the trace unit of CPU %d cannot trace %s", cpu,
                              attr->config & lacking & CS_ETM_TIMESTAMPS ? "timestamps" : "that context id");
        extras &= ~lacking;
    }
    int r = request->sink ? choose_sink(pmu_fd, request->sink, attr, reason) : 0;
    if (r < 0)
        return r;

    attr->config |= extras;
    for (size_t i = 0; i < n_units; i++)
        units[i].config = units[i].kind == CS_ETM_V3 ? attr->config : v4_config(attr->config);
    *info = (struct cs_etm_info){
        .version = METADATA_VERSION, .pmu_type = attr->type, .units = TAKE(units), .n_units = n_units};
    return 0;
}
