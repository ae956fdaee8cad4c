/*
 * The few kernel types that the sampler reads, cut out of the kernel's BTF at the first profile. To parse and
 * search all of that at each load would be half the cost of a short profile.
 */
#pragma once

#include <bpf/btf.h>
#include <pthread.h>

struct kernel_types {
    pthread_mutex_t lock;
    struct btf *btf; /* NULL until it is needed */
};

/* A file for libbpf's btf_custom_path, with the types that this BPF object names. From any thread; blocks. */
int kernel_types_open(struct kernel_types *types, const void *object, size_t size);

void kernel_types_release(struct kernel_types *types);
