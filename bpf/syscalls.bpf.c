/* System calls of the followed tasks: one record for each, totals for each number, or both. */

#include "bpf/follow.h"
#include "bpf/syscalls_layout.h"

#define THREADS_MAX 32768
#define EXEC_ARGUMENTS_MAX 1024

struct mm_struct {
    unsigned long arg_start, arg_end;
} KERNEL_TYPE;

struct linux_binprm {
    const char *filename;
} KERNEL_TYPE;

struct thread_info___syscalls {
    unsigned long flags;
    __u32 status;
} KERNEL_TYPE;

struct task_struct___syscalls {
    struct thread_info___syscalls thread_info;
    struct mm_struct *mm;
} KERNEL_TYPE;

#ifdef __TARGET_ARCH_x86
#define TS_COMPAT 2

struct pt_regs___syscalls {
    unsigned long di, si, dx, r10, r8, r9, bx, cx, bp, orig_ax;
} KERNEL_TYPE;

/* The registers do not tell: a 64-bit program may use int 0x80. */
static __always_inline bool is_compat(struct pt_regs___syscalls *regs)
{
    struct task_struct___syscalls *task = (void *)bpf_get_current_task();
    return BPF_CORE_READ(task, thread_info.status) & TS_COMPAT;
}

static __always_inline long call_number(struct pt_regs___syscalls *regs)
{
    return regs->orig_ax;
}

static __always_inline void read_arguments(struct pt_regs___syscalls *regs, bool compat, volatile __u64 *out)
{
    out[0] = regs->di, out[1] = regs->si, out[2] = regs->dx;
    out[3] = regs->r10, out[4] = regs->r8, out[5] = regs->r9;
    if (!compat)
        return;
    out[4] = (__u32)out[0], out[3] = (__u32)out[1], out[2] = (__u32)out[2];
    out[0] = (__u32)regs->bx, out[1] = (__u32)regs->cx, out[5] = (__u32)regs->bp;
}
#else
#define PSR_MODE32 0x10

struct pt_regs___syscalls {
    __u64 regs[31], pstate, orig_x0;
    __s32 syscallno;
} KERNEL_TYPE;

static __always_inline bool is_compat(struct pt_regs___syscalls *regs)
{
    return BPF_CORE_READ(regs, pstate) & PSR_MODE32;
}

static __always_inline long call_number(struct pt_regs___syscalls *regs)
{
    return regs->syscallno;
}

static __always_inline void read_arguments(struct pt_regs___syscalls *regs, bool compat, volatile __u64 *out)
{
    bpf_core_read((void *)out, SYSCALL_ARGUMENTS * sizeof *out, &regs->regs);
    out[0] = regs->orig_x0;
}
#endif

enum phase {
    PHASE_OUTSIDE,
    PHASE_IGNORED,
    PHASE_HELD, /* counts only if it turns out to be the command's exec */
    PHASE_TRACED,
};

struct call {
    __u64 start_ns;
    __u32 slot, phase;
    __u64 arguments[SYSCALL_ARGUMENTS];
};

struct scratch {
    struct syscall_record record;
    char strings[SYSCALL_STRINGS * SYSCALL_STRING_MAX];
};

const volatile struct syscall_settings settings;

bool enabled;
__u64 lost;

/* By task_struct, which unlike the thread's number stays the same across an exec. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, THREADS_MAX);
    __type(key, __u64);
    __type(value, struct call);
} calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SYSCALL_SLOTS);
    __type(key, __u32);
    __type(value, struct syscall_totals);
} totals SEC(".maps");

/* One for each program that reports, since one may preempt another. */
enum {
    FROM_RETURN,
    FROM_EXEC,
    FROM_EXIT,
    FROM_COUNT,
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, FROM_COUNT);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

static __always_inline const volatile struct syscall_plan *plan_of(__u64 slot)
{
    asm volatile("" : "+r"(slot));
    return &settings.plans[slot & (SYSCALL_SLOTS - 1)];
}

static __always_inline bool is_error(long result)
{
    return result < 0 && result >= -SYSCALL_ERRNO_MAX;
}

static __always_inline struct call *current_call(void)
{
    __u64 task = bpf_get_current_task();
    return bpf_map_lookup_elem(&calls, &task);
}

static __always_inline enum follow_state current_state(void)
{
    if (!enabled)
        return FOLLOW_OFF;
    enum follow_state state = follow_current_state();
    if (state == FOLLOW_OFF || !settings.stream)
        return state;
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    return pid == settings.own_pid || pid == settings.client_pid ? FOLLOW_OFF : state;
}

static __always_inline bool begin(struct call *call, struct pt_regs___syscalls *regs, __u32 number)
{
    bool compat = is_compat(regs);
    call->slot = (number < SYSCALL_NUMBERS ? number : SYSCALL_NUMBERS - 1) + (compat ? SYSCALL_NUMBERS : 0);
    if (!plan_of(call->slot)->wanted)
        return false;
    if (settings.stream)
        read_arguments(regs, compat, call->arguments);
    call->start_ns = bpf_ktime_get_ns();
    return true;
}

static __always_inline void add_up(__u32 slot, long result, __u64 duration_ns)
{
    struct syscall_totals *sum = bpf_map_lookup_elem(&totals, &slot);
    if (!sum)
        return;
    if (sum->calls++ == 0 || duration_ns < sum->min_ns)
        sum->min_ns = duration_ns;
    if (duration_ns > sum->max_ns)
        sum->max_ns = duration_ns;
    sum->total_ns += duration_ns;
    if (is_error(result))
        sum->errors++;
}

static __always_inline __u64 string_size(long copied)
{
    asm volatile("" : "+r"(copied));
    return (__u64)copied > SYSCALL_STRING_MAX ? 0 : copied;
}

static __always_inline __u64 copy_string(char *out, struct call *call, __u64 position)
{
    position--;
    asm volatile("" : "+r"(position));
    if (position >= SYSCALL_ARGUMENTS)
        return 0;
    /* Older kernels return 0 for an empty string, and not its size. */
    return string_size(bpf_probe_read_user_str(out, SYSCALL_STRING_MAX, (void *)call->arguments[position])
                           ?: 1);
}

static __always_inline __u64 copy_exec_arguments(char *out)
{
    struct task_struct___syscalls *task = (void *)bpf_get_current_task();
    __u64 start = BPF_CORE_READ(task, mm, arg_start);
    __u64 size = BPF_CORE_READ(task, mm, arg_end) - start;
    asm volatile("" : "+r"(size));
    if (size > EXEC_ARGUMENTS_MAX)
        size = EXEC_ARGUMENTS_MAX;
    return bpf_probe_read_user(out, size, (void *)start) ? 0 : size;
}

/* Strings are read at the end of a call: by then the kernel has paged them in. An exec has dropped them by
 * then, so its strings come from the new program. */
static __always_inline void report(struct call *call, long result, __u64 duration_ns, __u32 from,
                                   const char *program)
{
    __u32 key = from;
    struct scratch *out = bpf_map_lookup_elem(&scratches, &key);
    if (!out)
        return;
    __u64 ids = bpf_get_current_pid_tgid();
    out->record.time_ns = call->start_ns;
    out->record.duration_ns = duration_ns;
    out->record.result = result;
    __builtin_memcpy(out->record.arguments, call->arguments, sizeof call->arguments);
    out->record.pid = ids >> 32;
    out->record.tid = ids;
    out->record.slot = call->slot;
    out->record.flags = from == FROM_EXEC ? SYSCALL_EXECUTED : from == FROM_EXIT ? SYSCALL_UNFINISHED : 0;
    bpf_get_current_comm(out->record.comm, sizeof out->record.comm);

    __u64 first, second;
    if (from == FROM_EXEC) {
        first = string_size(bpf_probe_read_kernel_str(out->strings, SYSCALL_STRING_MAX, program));
        second = copy_exec_arguments(out->strings + first);
    } else {
        const volatile struct syscall_plan *plan = plan_of(call->slot);
        first = copy_string(out->strings, call, plan->strings[0]);
        second = copy_string(out->strings + first, call, plan->strings[1]);
    }
    out->record.string_sizes[0] = first;
    out->record.string_sizes[1] = second;
    if (bpf_ringbuf_output(&records, out, sizeof out->record + first + second, 0))
        __sync_fetch_and_add(&lost, 1);
}

static __always_inline void finish(struct call *call, long result, __u32 from, const char *program)
{
    if (settings.failures_only && !is_error(result))
        return;
    __u64 duration_ns = bpf_ktime_get_ns() - call->start_ns;
    if (duration_ns < settings.min_duration_ns)
        return;
    if (settings.summary && from != FROM_EXIT)
        add_up(call->slot, result, duration_ns);
    if (settings.stream)
        report(call, result, duration_ns, from, program);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(syscall_return, struct pt_regs___syscalls *regs, long result)
{
    struct call *call = current_call();
    if (!call)
        return 0;
    __u32 phase = call->phase;
    call->phase = PHASE_OUTSIDE;
    /* A call that seccomp refuses returns without having entered. */
    if (phase == PHASE_OUTSIDE && is_error(result) && current_state() == FOLLOW_ON &&
        begin(call, regs, call_number(regs)))
        phase = PHASE_TRACED;
    if (phase == PHASE_TRACED && enabled)
        finish(call, result, FROM_RETURN, NULL);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(syscall_exec, struct task_struct *task, int old_tid, struct linux_binprm *program)
{
    struct call *call = current_call();
    if (!call || call->phase < PHASE_HELD || !enabled)
        return 0;
    call->phase = PHASE_IGNORED;
    finish(call, 0, FROM_EXEC, program->filename);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(syscall_task_exit)
{
    __u64 task = bpf_get_current_task();
    struct call *call = bpf_map_lookup_elem(&calls, &task);
    if (!call)
        return 0;
    if (call->phase == PHASE_TRACED && enabled)
        finish(call, 0, FROM_EXIT, NULL);
    bpf_map_delete_elem(&calls, &task);
    return 0;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(syscall_enter, struct pt_regs___syscalls *regs, long number)
{
    enum follow_state state = current_state();
    if (state == FOLLOW_OFF)
        return 0;
    struct call *call = current_call();
    if (!call) {
        __u64 task = bpf_get_current_task();
        bpf_map_update_elem(&calls, &task, &(struct call){0}, BPF_ANY);
        call = current_call();
    }
    if (!call)
        __sync_fetch_and_add(&lost, 1);
    else if (!begin(call, regs, number))
        call->phase = PHASE_IGNORED;
    else
        call->phase = state == FOLLOW_ON ? PHASE_TRACED : PHASE_HELD;
    return 0;
}
