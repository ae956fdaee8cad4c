/*
 * Names kernel addresses through BPF, from Linux 5.13 on. That is far cheaper than to read all of
 * /proc/kallsyms, and follows modules and BPF programs as they come and go.
 */
#pragma once

#include "lib/base/buffer.h"

struct ksym_bpf;

/* NULL if this kernel cannot do it. */
struct ksym_bpf *ksym_new(void);
void ksym_free(struct ksym_bpf *ksym);

/* Appends the name, which is empty if unknown, and a NUL. */
void ksym_name(struct ksym_bpf *ksym, uint64_t address, struct buffer *names);
