/* The names of system calls' flags and constants. */
#pragma once

#include "lib/base/buffer.h"

/* Appends "NAME|NAME|0xREST". `set` is a capital of a signature. */
void syscall_flags_add(struct buffer *out, char set, uint32_t value);
