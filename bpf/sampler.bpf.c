/* Samples stacks, unwinds them by .eh_frame, and counts them. */
#define UNWIND_WALKER

#include "bpf/follow.h"
#include "bpf/sampler_areas.h"
#include "bpf/sampler_describe.h"

#define RECENT_MAPPINGS 4
#define KERNEL_STACK_MIN 16384
#define TASK_DEAD 0x80

/*
 * Samples are taken with interrupts off, and the kernel does not slow a timer or a tracepoint whose handler
 * is dear. So what a sample takes beyond FREE_NS is a debt, which the time between samples pays off, and a
 * CPU that owes DEBT_MAX_NS gets only the innermost user frame. CHARGE_MAX_NS discounts a pause of a virtual
 * CPU.
 */
#define FREE_NS 10000
#define CHARGE_MAX_NS 4000000
#define DEBT_MAX_NS 20000000

/* Whom to sample: the subtrees in `chosen`, or else those that follow.h knows. */
const volatile bool by_chosen;
const volatile int counted_hierarchy;

bool enabled;
__u64 n_samples, n_lost, spent_ns;

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, __u8);
} chosen SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, SAMPLER_TABLES);
    __type(key, struct sampler_place);
    __type(value, struct unwind_table);
} tables SEC(".maps");

struct count_map {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, SAMPLER_STACKS);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct sampler_count));
} counts_even SEC(".maps"), counts_odd SEC(".maps");

/* To replace the map in here is to wait until no program uses the old one. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, struct count_map);
} counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct sampler_sleeper);
} sleepers SEC(".maps");

/* Before 5.12 a global function takes no pointers, so they share this. Each is verified once, however often
 * it is called, which is what allows deep stacks without bpf_loop(). */
struct scratch {
    struct unwind_state state;
    struct unwind_rule rule;
    struct area_search search;
    struct sampler_mapping mapping, recent[RECENT_MAPPINGS];
    __u64 n_recent, hash;
    __u64 debt_ns, ended_ns;
    __u64 saved[34]; /* the start of a struct pt_regs */
    struct description description;
    struct sampler_stack_record stack;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

static __always_inline void *first_entry(void *map)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(map, &zero);
}

static __always_inline struct area_search *area_search(void)
{
    struct scratch *scratch = first_entry(&scratches);
    return scratch ? &scratch->search : NULL;
}

static __always_inline struct description *description(void)
{
    struct scratch *scratch = first_entry(&scratches);
    return scratch ? &scratch->description : NULL;
}

/* Sets `mapping`, if there is code at the address. */
__noinline int find_new_mapping(__u64 address)
{
    struct scratch *scratch = first_entry(&scratches);
    return scratch && area_find(address) &&
           describe_area(&scratch->description, (void *)scratch->search.node, &scratch->mapping);
}

__noinline int find_mapping(__u64 address)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch)
        return false;
    for (int i = 0; i < RECENT_MAPPINGS; i++)
        if (address >= scratch->recent[i].start && address < scratch->recent[i].end) {
            scratch->mapping = scratch->recent[i];
            return true;
        }
    if (!find_new_mapping(address))
        return false;
    scratch->recent[scratch->n_recent++ % RECENT_MAPPINGS] = scratch->mapping;
    return true;
}

UNWIND_INLINE bool unwind_read(void *process, __u64 address, __u64 *value)
{
    return bpf_probe_read_user(value, sizeof *value, (void *)address) == 0;
}

UNWIND_INLINE bool unwind_is_code(void *process, __u64 address)
{
    return find_mapping(address);
}

/* Sets `rule`, unless the daemon has yet to make its table. */
__noinline int find_rule(__u64 file, __u64 offset)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch)
        return false;
    if (file & SAMPLER_FILE_JIT) {
        scratch->rule.kind = UNWIND_NO_TABLE;
        return true;
    }
    __u64 inside = offset % UNWIND_BLOCK;
    struct sampler_place start = {file, offset - inside};
    struct unwind_table *table = NULL;
    for (int i = 0; i < UNWIND_CHAIN_MAX; i++) {
        table = bpf_map_lookup_elem(&tables, &start);
        if (!table || inside < table->end)
            break;
        start.offset = offset - inside + table->end;
    }
    if (table)
        scratch->rule = *unwind_find_rule(table, inside);
    return table != NULL;
}

#define UNWIND_STALLED (UNWIND_FAILED + 1)

__noinline int walk_frame(void)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch)
        return UNWIND_FAILED;
    __u64 address = unwind_address(&scratch->state), depth = scratch->stack.n_user;
    if (depth >= SAMPLER_USER_FRAMES || !find_mapping(address))
        return UNWIND_FAILED;
    __u64 file = scratch->mapping.place.file;
    __u64 offset = scratch->mapping.place.offset + address - scratch->mapping.start;
    scratch->stack.words[2 * depth] = file;
    scratch->stack.words[2 * depth + 1] = offset;
    scratch->stack.n_user = depth + 1;
    scratch->hash = sampler_hash(sampler_hash(scratch->hash, file), offset);
    return find_rule(file, offset) ? unwind_step(&scratch->state, &scratch->rule, NULL) : UNWIND_STALLED;
}

/* Sends the next mapping after `search.last`, if that is one. Returns whether more can follow. */
__noinline int send_next_mapping(void)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch)
        return false;
    if (find_new_mapping(scratch->search.last + 1)) {
        struct sampler_mapping_record record = {{SAMPLER_MAPPING, scratch->hash}, scratch->mapping};
        bpf_ringbuf_output(&records, &record, sizeof record, BPF_RB_NO_WAKEUP);
    }
    return scratch->search.last != ~0ULL;
}

__noinline int send_page(__u64 id, __u64 address)
{
    struct sampler_page_record *record = bpf_ringbuf_reserve(&records, sizeof *record, 0);
    if (!record)
        return false;
    record->header = (struct sampler_header){SAMPLER_STACK_PAGE, id};
    record->address = address;
    if (bpf_probe_read_user(record->bytes, sizeof record->bytes, (void *)address) == 0)
        bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
    return true;
}

__noinline int send_stack_pages(void)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch)
        return 0;
    __u64 sp = scratch->state.registers[UNWIND_SP], page = sp - sp % SAMPLER_PAGE;
    /* A stack that is about to grow has its pointer below its area. */
    if (!area_find(sp) && !area_find(scratch->search.last + 1))
        return 0;
    __u64 last = scratch->search.last;
    if (scratch->state.stack_start >= sp && scratch->state.stack_start < last)
        last = scratch->state.stack_start;
    for (int i = 0; i < SAMPLER_COPY_PAGES && page <= last && send_page(scratch->hash, page); i++)
        page += SAMPLER_PAGE;
    return 0;
}

/* Hands the rest of the stack to the daemon, which finishes it and makes the tables that were missing. */
__noinline int hand_over(void)
{
    struct scratch *scratch = first_entry(&scratches);
    /* Some room stays free for stacks that need no help. */
    if (!scratch || bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) >
                        bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 4 * 3)
        return false;
    struct sampler_stall_record *stall = bpf_ringbuf_reserve(&records, sizeof *stall, 0);
    if (!stall)
        return false;
    scratch->hash = sampler_hash(sampler_hash(scratch->hash, bpf_ktime_get_ns()), bpf_get_smp_processor_id());
    stall->header = (struct sampler_header){SAMPLER_STALL, scratch->hash};
    bpf_probe_read_kernel(&stall->state, sizeof stall->state, &scratch->state);
    stall->jit_file = jit_id(scratch->description.task);
    stall->tid = bpf_get_current_pid_tgid();
    bpf_ringbuf_submit(stall, BPF_RB_NO_WAKEUP);

    struct mm_struct___sampler *mm = scratch->search.mm;
    scratch->search.last = 0;
    /* Holes take a step too. */
    if (BPF_CORE_READ(mm, map_count) <= SAMPLER_LISTED_AREAS)
        for (int i = 0; i < 2 * SAMPLER_LISTED_AREAS && send_next_mapping(); i++)
            ;
    send_stack_pages();
    return true;
}

/* The registers of user space, which the kernel saves at the top of its own stack on entry. */
static __always_inline void read_registers(struct scratch *scratch, struct task_struct___sampler *task)
{
    __u64 *saved = scratch->saved, *registers = scratch->state.registers;
    void *from;
    if (bpf_core_enum_value_exists(enum bpf_func_id___sampler, BPF_FUNC_task_pt_regs___sampler))
        from = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    else
        from = BPF_CORE_READ(task, stack) + (page_shift > 14 ? 1 << page_shift : KERNEL_STACK_MIN) -
               bpf_core_type_size(struct pt_regs___sampler);
#if UNWIND_ARM64
    bpf_probe_read_kernel(saved, 33 * sizeof *saved, from);
    __builtin_memcpy(registers, saved, sizeof scratch->state.registers);
    scratch->state.pc = saved[32];
    scratch->state.known = ~0U;
#else
    const __u8 slots[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
    bpf_probe_read_kernel(saved, 21 * sizeof *saved, from);
#pragma unroll
    for (int i = 0; i < sizeof slots; i++)
        registers[i] = saved[slots[i]];
    scratch->state.pc = saved[16];
    scratch->state.known = 0xffff;
#endif
    scratch->state.interrupted = true;
    scratch->state.chained = false;
}

__noinline int walk_user_stack(void)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch)
        return UNWIND_FAILED;
    struct task_struct___sampler *task = scratch->description.task;
    struct mm_struct___sampler *mm = BPF_CORE_READ(task, mm);
    if (!mm || BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER))
        return UNWIND_FINISHED;
    scratch->search.mm = mm;
    scratch->state.stack_start = BPF_CORE_READ(mm, start_stack);
    __builtin_memset(scratch->recent, 0, sizeof scratch->recent);
    read_registers(scratch, task);

    int result = walk_frame();
    if (scratch->debt_ns >= DEBT_MAX_NS && result != UNWIND_FINISHED)
        result = UNWIND_FAILED;
    for (int i = 1; i < SAMPLER_USER_FRAMES && result == UNWIND_MORE; i++)
        result = walk_frame();
    /* In the middle of exec, the old program's stack is gone and the new one has none yet. */
    if (scratch->stack.n_user == 0 && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return UNWIND_FINISHED;
    return result;
}

__noinline int is_chosen(__u64 address)
{
    struct cgroup *cgroup = (struct cgroup *)address;
    for (int depth = 0; depth <= SAMPLER_PATH_DEPTH && cgroup; depth++) {
        __u64 id = BPF_CORE_READ(cgroup, kn, id);
        if (bpf_map_lookup_elem(&chosen, &id))
            return true;
        cgroup = cgroup_parent(cgroup);
    }
    return false;
}

/* Whether the current task is to be sampled. If so, begins its record. */
__noinline int begin_sample(void)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch || !enabled || (__u32)bpf_get_current_pid_tgid() == 0 || (!by_chosen && !follow_current()))
        return false;
    struct task_struct *task = (void *)bpf_get_current_task();
    struct cgroup *cgroup = css_set_cgroup(BPF_CORE_READ(task, cgroups), counted_hierarchy);
    scratch->stack.cgroup = BPF_CORE_READ(cgroup, kn, id);
    describe_cgroup((__u64)cgroup, scratch->stack.cgroup);
    if (by_chosen && !is_chosen((__u64)cgroup))
        return false;

    scratch->description.task = (void *)task;
    __builtin_memset(scratch->stack.command, 0, sizeof scratch->stack.command);
    BPF_CORE_READ_STR_INTO(&scratch->stack.command, task, group_leader, comm);
    __u64 *command = (__u64 *)scratch->stack.command;
    scratch->hash =
        sampler_hash(sampler_hash(sampler_hash(3, scratch->stack.cgroup), command[0]), command[1]);
    scratch->stack.n_user = 0;
    return true;
}

__noinline int add_count(__u64 id, __u64 samples, __u64 weight)
{
    void *map = first_entry(&counts);
    if (!map)
        return false;
    struct sampler_count *count = bpf_map_lookup_elem(map, &id);
    if (!count) {
        bpf_map_update_elem(map, &id, &(struct sampler_count){0}, BPF_NOEXIST);
        count = bpf_map_lookup_elem(map, &id);
    }
    if (!count)
        return false;
    __sync_fetch_and_add(&count->samples, samples);
    __sync_fetch_and_add(&count->weight, weight);
    return true;
}

/* Sets the id in the record's header, and counts it. */
__noinline int end_sample(bool handed_over, __u64 weight)
{
    struct scratch *scratch = first_entry(&scratches);
    void *map = first_entry(&counts);
    if (!scratch || !map)
        return false;
    struct sampler_stack_record *stack = &scratch->stack;
    __u64 n_user = stack->n_user, n_kernel = stack->n_kernel, id = scratch->hash;
    if (n_user > SAMPLER_USER_FRAMES || n_kernel > SAMPLER_KERNEL_FRAMES)
        return false;
    if (!handed_over) {
        __u64 *kernel = &stack->words[2 * n_user];
        for (int i = 0; i < SAMPLER_KERNEL_FRAMES && i < stack->n_kernel; i++)
            id = sampler_hash(id, kernel[i]);
        id = sampler_hash(id, stack->finished);
    }
    stack->header = (struct sampler_header){SAMPLER_STACK, id};

    if (!bpf_map_lookup_elem(map, &stack->header.id)) {
        bool urgent = handed_over || bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > SAMPLER_WAKE_BYTES;
        __u64 size = __builtin_offsetof(struct sampler_stack_record, words) + 8 * (2 * n_user + n_kernel);
        if (bpf_ringbuf_output(&records, stack, size, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0)
            return false;
    }
    return add_count(id, 1, weight);
}

static __always_inline __u64 smaller(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

/* Returns the id of the stack, or 0. */
static __always_inline __u64 sample(void *context, __u64 weight)
{
    struct scratch *scratch = first_entry(&scratches);
    if (!scratch || !begin_sample())
        return 0;
    __u64 began_ns = bpf_ktime_get_ns();
    scratch->debt_ns -= smaller(scratch->debt_ns, began_ns - scratch->ended_ns);
    int result = walk_user_stack();
    scratch->stack.finished = result == UNWIND_FINISHED;

    __u64 n_user = scratch->stack.n_user;
    if (n_user > SAMPLER_USER_FRAMES)
        return 0;
    long size = bpf_get_stack(context, &scratch->stack.words[2 * n_user], 8 * SAMPLER_KERNEL_FRAMES, 0);
    scratch->stack.n_kernel = size > 0 ? (__u64)size / 8 : 0;

    bool counted = end_sample(result == UNWIND_STALLED && hand_over(), weight);
    __sync_fetch_and_add(counted ? &n_samples : &n_lost, 1);
    scratch->ended_ns = bpf_ktime_get_ns();
    __u64 took_ns = smaller(scratch->ended_ns - began_ns, CHARGE_MAX_NS);
    scratch->debt_ns = smaller(scratch->debt_ns, DEBT_MAX_NS) + took_ns - smaller(took_ns, FREE_NS);
    __sync_fetch_and_add(&spent_ns, took_ns);
    return counted ? scratch->stack.header.id : 0;
}

struct bpf_perf_event_data___sampler {
    __u64 registers[UNWIND_ARM64 ? 34 : 21];
    __u64 sample_period;
};

SEC("perf_event")
int on_overflow(struct bpf_perf_event_data___sampler *context)
{
    sample(context, context->sample_period);
    return 0;
}

/* 0 would hide the event from all other users of the tracepoint. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
    sample(context, 1);
    return 1;
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct___sampler *from = (void *)context->args[1], *to = (void *)context->args[2];
    __u32 tid = BPF_CORE_READ(to, pid);
    struct sampler_sleeper *woken = tid ? bpf_map_lookup_elem(&sleepers, &tid) : NULL;
    if (woken) {
        if (!add_count(woken->stack, 0, bpf_ktime_get_ns() - woken->since_ns))
            __sync_fetch_and_add(&n_lost, 1);
        bpf_map_delete_elem(&sleepers, &tid);
    }

    /* A thread that was preempted is not blocked, whatever its state says. */
    long state =
        bpf_core_field_exists(from->__state) ? BPF_CORE_READ(from, __state) : BPF_CORE_READ(from, state);
    if ((bool)context->args[0] || state == 0 || state & TASK_DEAD)
        return 0;
    struct sampler_sleeper sleeper = {.stack = sample(context, 0), .since_ns = bpf_ktime_get_ns()};
    tid = bpf_get_current_pid_tgid();
    if (sleeper.stack && bpf_map_update_elem(&sleepers, &tid, &sleeper, BPF_ANY) != 0)
        __sync_fetch_and_add(&n_lost, 1);
    return 0;
}

/* Lets the daemon choose a cgroup before its first sample, which may be its only one. Interrupts are off
 * here. */
SEC("raw_tp/cgroup_mkdir")
int on_mkdir(struct bpf_raw_tracepoint_args *context)
{
    struct cgroup *cgroup = (void *)context->args[0];
    if (BPF_CORE_READ(cgroup, root, hierarchy_id) == counted_hierarchy && !is_chosen((__u64)cgroup))
        describe_cgroup((__u64)cgroup, BPF_CORE_READ(cgroup, kn, id));
    return 0;
}
