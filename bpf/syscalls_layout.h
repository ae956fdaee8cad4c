/* What bpf/syscalls.bpf.c shares with user space. */
#pragma once

#include <linux/types.h>

/* A call's slot is its number, plus SYSCALL_NUMBERS if it came through the 32-bit interface. The last number
 * of each half stands for all that are out of range. */
#define SYSCALL_NUMBERS 1024
#define SYSCALL_SLOTS (2 * SYSCALL_NUMBERS)
#define SYSCALL_ARGUMENTS 6
#define SYSCALL_STRINGS 2
#define SYSCALL_STRING_MAX 4096
#define SYSCALL_ERRNO_MAX 4095

struct syscall_plan {
    __u8 wanted;
    __u8 strings[SYSCALL_STRINGS]; /* arguments that point to text, counted from 1; 0 for none */
};

struct syscall_settings {
    __u64 min_duration_ns;
    __u32 own_pid, client_pid; /* never traced: each line would cause more */
    __u8 stream, summary, failures_only;
    struct syscall_plan plans[SYSCALL_SLOTS];
};

enum syscall_flags {
    SYSCALL_UNFINISHED = 1, /* the task ended inside the call */
    SYSCALL_EXECUTED = 2,   /* the second string holds the new program's arguments, each with its NUL */
};

/* The strings follow, each with its NUL. A size of 0 means that it could not be read. */
struct syscall_record {
    __u64 time_ns, duration_ns;
    __s64 result;
    __u64 arguments[SYSCALL_ARGUMENTS];
    __u32 pid, tid;
    __u16 slot, flags;
    __u16 string_sizes[SYSCALL_STRINGS];
    char comm[16];
};

struct syscall_totals {
    __u64 calls, errors, total_ns, min_ns, max_ns;
};
