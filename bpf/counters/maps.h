/* The maps and kernel fields of the counting programs. User space sets the sizes that are left out. */
#pragma once

#include "bpf/counters/layout.h"
#include "bpf/hierarchy.h"

const volatile int hierarchy_id;
const volatile __u32 n_cpus;
const volatile __u64 removals_per_notice_mask;
const volatile bool by_cpu;

struct rq {
    __u64 clock;
} KERNEL_TYPE;

struct cfs_rq {
    struct rq *rq;
} KERNEL_TYPE;

struct task_struct___counters {
    unsigned int __state;
    struct {
        __u64 sum_exec_runtime, prev_sum_exec_runtime;
        struct cfs_rq *cfs_rq;
    } KERNEL_TYPE se;
    unsigned int sched_migrated : 1;
    unsigned long nvcsw, nivcsw;
    struct {
        unsigned long long run_delay;
    } KERNEL_TYPE sched_info;
} KERNEL_TYPE;

enum perf_event_state {
    PERF_EVENT_STATE_INACTIVE,
    PERF_EVENT_STATE_ACTIVE,
};

typedef struct {
    __u64 wrapped; /* only the size counts */
} local64_t;

struct perf_event {
    enum perf_event_state state;
    local64_t count;
    __u64 tstamp;
} KERNEL_TYPE;

struct bpf_event_entry {
    struct perf_event *event;
} KERNEL_TYPE;

struct bpf_array {
    char value[0];
} KERNEL_TYPE;

/* Not a per-CPU map: the CPU that moves a task writes to the state of the CPU that runs it. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct control);
} control SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct slot_info);
} slots SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct block);
} first_blocks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, BLOCKS_MAX);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(struct block));
        });
} more_blocks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u64);
    __type(value, __u32);
} slots_by_id SEC(".maps");

/* A stack, so that low slots are used again and user space need map only those. */
struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __type(value, __u32);
} free_slots SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(struct name_key));
    __uint(value_size, NAME_PIECE_SIZE);
} names SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(map_flags, BPF_F_PRESERVE_ELEMS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} perf_events SEC(".maps");

/* Each task's wait so far, by pid. The inner map exists only once the event is switched on. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_LRU_HASH);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(__u64));
        });
} waiters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} notices SEC(".maps");

/* The compiler must not see through the bound, or it may check one register and use another. */
static __always_inline __u64 below(__u64 index, const __u64 bound)
{
    asm volatile("if %0 < %1 goto +1; %0 = 0" : "+r"(index) : "i"(bound));
    return index;
}

static __always_inline struct cpu_state *cpu_state(__u32 cpu)
{
    return bpf_map_lookup_elem(&cpus, &cpu);
}

static __always_inline struct control *the_control(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&control, &zero);
}

static __always_inline __u64 peek(__u64 address)
{
    __u64 value;
    bpf_probe_read_kernel(&value, sizeof value, (void *)address);
    return value;
}

/* The verifier lets a global function take only numbers, and a pointer read back through a helper is one. */
static __always_inline __u64 address_of(const void *pointer)
{
    return peek((__u64)&pointer);
}

static __always_inline void notify(enum notice_kind kind, __u32 cpu)
{
    struct notice notice = {kind, cpu};
    struct control *shared = the_control();
    if (bpf_ringbuf_output(&notices, &notice, sizeof notice, 0) < 0 && shared)
        __sync_fetch_and_add(&shared->lost_notices, 1);
}
