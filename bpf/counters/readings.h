/* Reads a CPU's counters, and charges what is new to its current line. */
#pragma once

#include "bpf/counters/cache.h"

#define COLUMN(number) below(number, COLUMNS_MAX)

static __always_inline bool is_read_error(__u64 count)
{
    return count >= (__u64)-4095;
}

static __always_inline __u64 since(__u64 reading, __u64 charged)
{
    return (__s64)(reading - charged) > 0 ? reading - charged : 0;
}

extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym __weak;

/* A `direct` read is a plain load, which needs Linux 6.2. Any other calls a helper. */
static __always_inline __u64 read_event(__u64 event, __u32 offset, const bool direct)
{
    if (!direct)
        return peek(event + offset);
    return *(__u64 *)(bpf_rdonly_cast((void *)event, bpf_core_type_id_kernel(struct perf_event)) + offset);
}

#define EVENT_FIELD(event, field, direct)                                                                    \
    read_event((__u64)(event), bpf_core_field_offset(struct perf_event, field), direct)

__noinline int read_pmu_times(__u32 cpu, __u32 position, __u64 elapsed)
{
    struct cpu_state *state = cpu_state(cpu);
    if (!state)
        return 0;
    struct pmu_counter *counter = &state->pmu[below(position, COUNTERS_MAX)];
    struct bpf_perf_event_value value;
    struct perf_event *event = (void *)counter->event;
    int mode = BPF_CORE_READ(event, state);
    counter->active_stamp = STAMP_ABSENT;
    /* A pinned event that lost its counter cannot be read, and the times of one that is off stand still. */
    if (bpf_perf_event_read_value(&perf_events, counter->binding.index, &value, sizeof value) < 0 ||
        mode < PERF_EVENT_STATE_INACTIVE) {
        counter->missed += elapsed;
        return 0;
    }
    __s64 missed = value.enabled - value.running - counter->kernel_missed;
    if (missed > 0) {
        counter->missed += missed;
        counter->kernel_missed += missed;
    }
    counter->count = value.counter;
    if (mode == PERF_EVENT_STATE_ACTIVE)
        counter->active_stamp = EVENT_FIELD(counter->event, tstamp, false);
    else if (value.running != counter->kernel_running)
        counter->active_stamp = STAMP_NONE;
    counter->kernel_running = value.running;
    return 0;
}

/* The kernel stamps an event whenever it goes on or off the PMU. If the stamp stands, no time was missed. */
static __always_inline struct pmu_counter *read_pmu(struct cpu_state *state, __u32 cpu, __u32 position,
                                                    __u64 elapsed, const bool direct)
{
    struct pmu_counter *counter = &state->pmu[below(position, COUNTERS_MAX)];
    if (EVENT_FIELD(counter->event, tstamp, direct) != counter->active_stamp) {
        read_pmu_times(cpu, position, elapsed);
        return counter;
    }
    __u64 count = bpf_perf_event_read(&perf_events, counter->binding.index);
    if (!is_read_error(count))
        counter->count = count;
    return counter;
}

static __always_inline void add_pmu(__u64 *line, struct pmu_counter *counter, __u64 count, __u64 missed,
                                    __u64 elapsed)
{
    counter->charged += count;
    counter->missed -= missed;
    /* perf's clock is not ours, and their difference must not pass for time that was measured. */
    if (counter->active_stamp == STAMP_ABSENT && count == 0)
        missed = elapsed;
    line[COLUMN(counter->binding.columns[PART_COUNT])] += count;
    line[COLUMN(counter->binding.columns[PART_MISSED])] += missed;
    line[COLUMN(counter->binding.columns[PART_COVERED])] += elapsed > missed ? elapsed - missed : 0;
}

static __always_inline void charge_one_pmu(struct cpu_state *state, __u32 cpu, __u32 position, __u64 elapsed,
                                           const bool direct)
{
    struct pmu_counter *counter = read_pmu(state, cpu, position, elapsed, direct);
    add_pmu(current_line(state), counter, counter->count - counter->charged, counter->missed, elapsed);
}

/* Older verifiers take the loop only if its body is a function. */
__noinline int charge_pmu(__u32 cpu, __u32 position, __u64 elapsed)
{
    struct cpu_state *state = cpu_state(cpu);
    if (state)
        charge_one_pmu(state, cpu, position, elapsed, false);
    return 0;
}

__noinline int charge_all_pmu(__u32 cpu, __u32 n_pmu, __u64 elapsed)
{
    for (__u32 i = 0; i < COUNTERS_MAX && i < n_pmu; i++)
        charge_pmu(cpu, i, elapsed);
    return 0;
}

/* Charges the clock and the perf events. Run time and switches are charged task by task. */
static __always_inline void charge(struct cpu_state *state, __u32 cpu, __u64 now, const bool direct)
{
    __u64 *line = current_line(state);
    __u64 elapsed = since(now, state->clock);
    state->clock += elapsed;
    line[COLUMN_CLOCK] += elapsed;
    for (__u32 i = 0; direct && i < COUNTERS_MAX && i < state->n_pmu; i++)
        charge_one_pmu(state, cpu, i, elapsed, true);
    if (!direct && state->n_pmu)
        charge_all_pmu(cpu, state->n_pmu, elapsed);

    for (__u32 i = 0; i < COUNTERS_MAX && i < state->n_plain; i++) {
        struct plain_counter *counter = &state->plain[i];
        __u64 count = EVENT_FIELD(counter->event, count, direct);
        line[COLUMN(counter->column)] += count - counter->charged;
        counter->charged = count;
    }
}

__noinline int charge_until(__u32 cpu, __u64 now)
{
    struct cpu_state *state = cpu_state(cpu);
    if (state)
        charge(state, cpu, now, false);
    return 0;
}

#define CALIBRATION_NS 1000000

/*
 * The time of a switch between two tasks. When one blocks, the scheduler has just read its own clock, which
 * saves reading another. After a wake-up that preempts, its reading is an older one.
 */
static __always_inline __u64 switch_time(struct cpu_state *state, struct task_struct___counters *prev,
                                         bool preempt)
{
    if (preempt || !bpf_core_field_exists(prev->__state) || !bpf_core_field_exists(prev->se.cfs_rq) ||
        prev->__state == 0)
        return bpf_ktime_get_ns();
    __u64 clock = prev->se.cfs_rq->rq->clock;
    if (clock == 0 || clock - state->calibrated > CALIBRATION_NS) {
        state->calibrated = clock;
        state->clock_offset = bpf_ktime_get_ns() - clock;
    }
    return clock + state->clock_offset;
}

/* Charges what the running task waited for this turn, on this CPU and on any that it was pulled from. */
__noinline int charge_wait(__u32 cpu)
{
    struct cpu_state *state = cpu_state(cpu);
    __u32 zero = 0;
    void *by_pid = bpf_map_lookup_elem(&waiters, &zero);
    if (!state || !by_pid)
        return 0;
    struct task_struct___counters *task = (void *)state->task;
    __u32 pid = BPF_CORE_READ((struct task_struct *)task, pid);
    if (!bpf_core_field_exists(task->sched_info) || pid == 0)
        return 0;

    __u64 waited = BPF_CORE_READ(task, sched_info.run_delay);
    __u64 *charged = bpf_map_lookup_elem(by_pid, &pid);
    if (charged && *charged <= waited) {
        current_line(state)[COLUMN_WAIT] += waited - *charged;
        *charged = waited;
        return 0;
    }
    /* Of a task that is seen for the first time, only a new one's wait is known to be recent. */
    if (BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) <= 1)
        current_line(state)[COLUMN_WAIT] += waited;
    bpf_map_update_elem(by_pid, &pid, &waited, BPF_ANY);
    return 0;
}

/* Starts to charge one perf event. The map keeps it alive, so its address can be kept too. */
__noinline int bind_counter(__u32 cpu, __u32 number)
{
    struct cpu_state *state = cpu_state(cpu);
    struct control *shared = the_control();
    if (!state || !shared)
        return 0;
    struct binding binding = shared->bindings[below(number, COUNTERS_MAX)];
    struct bpf_array *array = (void *)address_of(&perf_events);
    __u64 entry =
        peek((__u64)__builtin_preserve_access_index(&array->value) + binding.index * sizeof(void *));
    struct perf_event *event = BPF_CORE_READ((struct bpf_event_entry *)entry, event);
    if (!event)
        return 0;

    if (binding.on_pmu) {
        __u32 position = state->n_pmu++;
        struct pmu_counter *counter = &state->pmu[below(position, COUNTERS_MAX)];
        *counter = (struct pmu_counter){.event = (__u64)event, .binding = binding};
        read_pmu_times(cpu, position, 0);
        counter->charged = counter->count;
        counter->missed = 0;
    } else {
        struct plain_counter *counter = &state->plain[below(state->n_plain++, COUNTERS_MAX)];
        counter->event = (__u64)event;
        counter->charged = EVENT_FIELD(event, count, false);
        counter->column = binding.columns[PART_COUNT];
    }
    return 0;
}
