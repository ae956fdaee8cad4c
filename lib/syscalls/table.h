/* The names and signatures of this machine's system calls, native and 32-bit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * A signature has a letter for each argument: d int, u unsigned, l long, z size, x hexadecimal, p pointer,
 * s string, m file mode, a folder's fd, S signal. Other capitals are sets of lib/syscalls/flags.c.
 */
struct syscall {
    char name[32];
    char signature[7];
    bool returns_address;
    bool compat;
};

/* A number that has no name is called "syscall_NUMBER". */
void syscall_describe(unsigned number, bool compat, struct syscall *call);
