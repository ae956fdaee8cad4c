/* The tracer behind `perfctl trace`. */

#include <bpf/bpf.h>
#include <fnmatch.h>

#include "bpf/syscalls_layout.h"
#include "daemon/jobs/follow.h"
#include "daemon/trace/methods.h"
#include "daemon/trace/session.h"
#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/syscalls/print.h"

#include "bpf/syscalls.skel.h"
#include "lib/varlink/members.h"

#define RING_DEFAULT (8U << 20)
#define RING_MIN (64U << 10)
#define RING_MAX (1U << 30)

struct syscalls {
    struct session_setup setup;
    const char **wanted, **unwanted;
    bool stream, summary, failures_only;
    uint64_t min_duration_ns;

    struct syscalls_bpf *bpf;
    struct ring_buffer *ring;
    struct buffer *out;
    uint64_t origin_ns, lost, missed_tasks;
    struct syscall table[SYSCALL_SLOTS];
    struct syscall_totals totals[SYSCALL_SLOTS];
};

static int mark(struct syscalls *syscalls, const char **globs, bool wanted, struct reason *reason)
{
    for (; *globs; globs++) {
        bool found = false;
        for (size_t slot = 0; slot < SYSCALL_SLOTS; slot++) {
            if (fnmatch(*globs, syscalls->table[slot].name, FNM_CASEFOLD) == 0) {
                syscalls->bpf->rodata->settings.plans[slot].wanted = wanted;
                found = true;
            }
        }
        if (!found)
            return reason_set(reason, -ENOENT, "there is no system call \"%s\"", *globs);
    }
    return 0;
}

static int plan(struct syscalls *syscalls, struct reason *reason)
{
    struct syscall_settings *settings = &syscalls->bpf->rodata->settings;
    settings->min_duration_ns = syscalls->min_duration_ns;
    settings->own_pid = (__u32)getpid();
    settings->client_pid = (__u32)syscalls->setup.client;
    settings->stream = syscalls->stream;
    settings->summary = syscalls->summary;
    settings->failures_only = syscalls->failures_only;
    for (unsigned slot = 0; slot < SYSCALL_SLOTS; slot++) {
        const struct syscall *call = &syscalls->table[slot];
        syscall_describe(slot % SYSCALL_NUMBERS, slot >= SYSCALL_NUMBERS, &syscalls->table[slot]);
        settings->plans[slot].wanted = !syscalls->wanted[0];
        for (size_t i = 0, strings = 0; call->signature[i] && strings < SYSCALL_STRINGS; i++)
            if (call->signature[i] == 's')
                settings->plans[slot].strings[strings++] = (__u8)(i + 1);
    }
    return mark(syscalls, syscalls->wanted, true, reason)
               ?: mark(syscalls, syscalls->unwanted, false, reason);
}

static int print_record(void *context, void *data, size_t size)
{
    struct syscalls *syscalls = context;
    const struct syscall_record *record = data;
    const char *strings = (const char *)(record + 1);
    struct syscall_event event = {
        .call = &syscalls->table[record->slot],
        .time_ns = record->time_ns,
        .duration_ns = record->duration_ns,
        .result = record->result,
        .strings = {{strings, record->string_sizes[0]},
                    {strings + record->string_sizes[0], record->string_sizes[1]}},
        .pid = record->pid,
        .tid = record->tid,
        .comm = record->comm,
        .unfinished = record->flags & SYSCALL_UNFINISHED,
        .executed = record->flags & SYSCALL_EXECUTED,
    };
    memcpy(event.arguments, record->arguments, sizeof event.arguments);
    if (syscalls->setup.json)
        syscall_print_json(syscalls->out, &event);
    else
        syscall_print_text(syscalls->out, &event, syscalls->origin_ns);
    /* An error is libbpf's only way to stop early. The record counts as consumed. */
    return syscalls->out->size < STREAM_BATCH_SIZE ? 0 : -ENOSPC;
}

static int size_maps(struct syscalls *syscalls, struct reason *reason)
{
    uint64_t wanted = syscalls->stream ? syscalls->setup.buffer_bytes ?: RING_DEFAULT : 0;
    if (wanted > RING_MAX)
        return reason_set(reason, -E2BIG, "the buffer can be at most 1 GiB");
    __u32 size = RING_MIN;
    while (size < wanted)
        size *= 2;
    bpf_map__set_max_entries(syscalls->bpf->maps.records, size);
    if (!syscalls->summary)
        bpf_map__set_max_entries(syscalls->bpf->maps.totals, 1);
    if (!syscalls->stream)
        bpf_map__set_max_entries(syscalls->bpf->maps.scratches, 1);
    return 0;
}

static int syscalls_open(void *context, struct reason *reason)
{
    struct syscalls *syscalls = context;
    struct syscalls_bpf *bpf = syscalls->bpf = syscalls_bpf__open();
    if (!bpf)
        return reason_set(reason, negative_errno(), "cannot open the system call tracer: %m");
    struct follow_target target = {syscalls->setup.target, syscalls->setup.hierarchy_id};
    int error = plan(syscalls, reason) ?: size_maps(syscalls, reason);
    if (error || (error = follow_prepare(bpf->obj, &bpf->rodata->follow_settings, &target, reason)))
        return error;
    if ((error = syscalls_bpf__load(bpf)))
        return reason_set(reason, error, "the kernel refuses the system call tracer: %m");
    if ((error = follow_start(bpf->obj, &target, reason)))
        return error;
    syscalls->setup.source_fd = bpf_map__fd(bpf->maps.records);
    syscalls->ring = ring_buffer__new(syscalls->setup.source_fd, print_record, syscalls, NULL);
    if ((error = syscalls->ring ? syscalls_bpf__attach(bpf) : negative_errno()))
        return reason_set(reason, error, "cannot attach the system call tracer: %m");
    syscalls->origin_ns = clock_ns(CLOCK_MONOTONIC);
    return 0;
}

static int syscalls_enable(void *context, bool enabled, struct reason *reason)
{
    ((struct syscalls *)context)->bpf->bss->enabled = enabled;
    return 0;
}

static int syscalls_fill(void *context, struct buffer *out)
{
    struct syscalls *syscalls = context;
    syscalls->out = out;
    int count = ring_buffer__consume(syscalls->ring);
    uint64_t lost = syscalls->bpf->bss->lost;
    if (lost > syscalls->lost && syscalls->stream)
        stream_add_lost(out, lost - syscalls->lost, -1, syscalls->setup.json);
    syscalls->lost = lost;
    return count == -ENOSPC ? STREAM_MORE : count > 0 ? STREAM_DRAINED : count < 0 ? count : STREAM_EMPTY;
}

static void add_totals(struct syscall_totals *sum, const struct syscall_totals *part)
{
    if (!part->calls)
        return;
    sum->min_ns = sum->calls ? MIN(sum->min_ns, part->min_ns) : part->min_ns;
    sum->max_ns = MAX(sum->max_ns, part->max_ns);
    sum->calls += part->calls;
    sum->errors += part->errors;
    sum->total_ns += part->total_ns;
}

/* The 32-bit form of a call is added to the native one. */
static void read_totals(struct syscalls *syscalls)
{
    int cpus = libbpf_num_possible_cpus();
    AUTO(freep) struct syscall_totals *parts = cpus > 0 ? calloc((size_t)cpus, sizeof *parts) : NULL;
    for (__u32 slot = 0; parts && slot < SYSCALL_SLOTS; slot++) {
        struct syscall_totals sum = {0};
        if (bpf_map_lookup_elem(bpf_map__fd(syscalls->bpf->maps.totals), &slot, parts) == 0)
            for (int cpu = 0; cpu < cpus; cpu++)
                add_totals(&sum, &parts[cpu]);
        size_t first = 0;
        while (sum.calls && strcmp(syscalls->table[first].name, syscalls->table[slot].name) != 0)
            first++;
        add_totals(&syscalls->totals[first], &sum);
    }
}

static void syscalls_close(void *context)
{
    struct syscalls *syscalls = context;
    struct syscalls_bpf *bpf = syscalls->bpf;
    if (syscalls->ring) {
        syscalls_bpf__detach(bpf);
        syscalls->lost = bpf->bss->lost;
        syscalls->missed_tasks = bpf->bss->follow_missed;
        if (syscalls->summary)
            read_totals(syscalls);
    }
    ring_buffer__free(TAKE(syscalls->ring));
    syscalls_bpf__destroy(TAKE(syscalls->bpf));
}

static void syscalls_report(void *context, struct json_object *reply)
{
    struct syscalls *syscalls = context;
    session_put(reply, "lost", syscalls->lost);
    session_put(reply, "missedTasks", syscalls->missed_tasks);
    struct json_object *rows = syscalls->summary ? json_object_new_array() : NULL;
    if (!rows)
        return;
    json_object_object_add(reply, "syscalls", rows);
    for (size_t slot = 0; slot < SYSCALL_SLOTS; slot++) {
        const struct syscall_totals *sum = &syscalls->totals[slot];
        struct json_object *row = sum->calls ? json_object_new_object() : NULL;
        if (!row)
            continue;
        json_object_object_add(row, "name", json_object_new_string(syscalls->table[slot].name));
        session_put(row, "calls", sum->calls);
        session_put(row, "errors", sum->errors);
        session_put(row, "totalNs", sum->total_ns);
        session_put(row, "minNs", sum->min_ns);
        session_put(row, "maxNs", sum->max_ns);
        json_object_array_add(rows, row);
    }
}

static void syscalls_free(void *context)
{
    struct syscalls *syscalls = context;
    if (!syscalls)
        return;
    free(syscalls->wanted);
    free(syscalls->unwanted);
    free(syscalls);
}

void syscalls_run(struct call *call, struct json_object *parameters, void *daemon)
{
    static const struct tracer tracer = {
        .name = "trace",
        .open = syscalls_open,
        .enable = syscalls_enable,
        .close = syscalls_close,
        .fill = syscalls_fill,
        .report = syscalls_report,
        .free = syscalls_free,
    };
    struct syscalls *syscalls = calloc(1, sizeof *syscalls);
    if (!syscalls || !(syscalls->wanted = session_strings(parameters, "calls")) ||
        !(syscalls->unwanted = session_strings(parameters, "exceptCalls"))) {
        syscalls_free(syscalls);
        call_fail(call, -ENOMEM, "%m");
        return;
    }
    syscalls->summary = member_flag(parameters, "summary");
    syscalls->stream = !syscalls->summary || member_flag(parameters, "stream");
    syscalls->failures_only = member_flag(parameters, "failuresOnly");
    syscalls->min_duration_ns = member_uint64(parameters, "minDurationNs");
    session_run(daemon, call, parameters, &tracer, &syscalls->setup);
}
