/* What the stack sampler shares with the daemon. */
#pragma once

#include "lib/unwind/step.h"

#define SAMPLER_USER_FRAMES 512
#define SAMPLER_KERNEL_FRAMES 127
#define SAMPLER_STACKS 16384 /* different ones between two harvests */
#define SAMPLER_TABLES 8192
#define SAMPLER_WAKE_BYTES (256 << 10)
#define SAMPLER_PAGE 4096
#define SAMPLER_COPY_PAGES 64
#define SAMPLER_LISTED_AREAS 512 /* of a process with more, the daemon reads the list itself */
#define SAMPLER_PATH_SIZE 4096
#define SAMPLER_PATH_DEPTH 64

/* Code is known by its file and its offset in it, so a stack means the same in every process, and outlives
 * them. JIT code has a file for each process, and its address for an offset. */
struct sampler_place {
    __u64 file, offset;
};

#define SAMPLER_FILE_KERNEL 1
#define SAMPLER_FILE_VDSO 2
#define SAMPLER_FILE_JIT (1ULL << 63) /* a bit of the id */

struct sampler_inode {
    __u64 number, size, modified_s;
    __u32 modified_ns, device;
};

UNWIND_INLINE __u64 sampler_hash(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

UNWIND_INLINE __u64 sampler_file_id(const struct sampler_inode *inode)
{
    __u64 id = sampler_hash(sampler_hash(1, inode->number), inode->size);
    id = sampler_hash(sampler_hash(id, inode->modified_s), (__u64)inode->device << 32 | inode->modified_ns);
    return id & ~SAMPLER_FILE_JIT;
}

/* An executable mapping. */
struct sampler_mapping {
    __u64 start, end;
    struct sampler_place place; /* of `start` */
};

UNWIND_INLINE __u64 sampler_jit_id(__u32 pid, __u64 start_time)
{
    return sampler_hash(sampler_hash(2, pid), start_time) | SAMPLER_FILE_JIT;
}

/* By the id of a stack. */
struct sampler_count {
    __u64 samples;
    __u64 weight; /* the sum of their periods, or nanoseconds off the CPU */
};

/* A blocked thread. */
struct sampler_sleeper {
    __u64 stack, since_ns;
};

/*
 * The ring buffer describes each cgroup, file and stack before it is first counted in a period. When a table
 * is missing, it also brings what the daemon needs to finish that stack: a stall, then mappings and pages.
 */
enum sampler_record_type {
    SAMPLER_CGROUP,
    SAMPLER_FILE,
    SAMPLER_JIT,
    SAMPLER_STALL,
    SAMPLER_MAPPING,
    SAMPLER_STACK_PAGE,
    SAMPLER_STACK,
};

struct sampler_header {
    __u64 type, id;
};

/* Paths are sent from the last name to the first, each with its NUL. */
#define SAMPLER_NAME_MAX 256

struct sampler_cgroup_record {
    struct sampler_header header;
    __u64 ids[SAMPLER_PATH_DEPTH + 1]; /* its own, then its ancestors' */
    char names[SAMPLER_PATH_SIZE + SAMPLER_NAME_MAX];
};

/* For SAMPLER_FILE and SAMPLER_JIT. */
struct sampler_file_record {
    struct sampler_header header;
    struct sampler_inode inode;
    __u64 start, end;
    __u32 tasks[3];       /* the thread, its parent and its grandparent */
    __u32 inner_pid, uid; /* the first as the process itself knows it */
    char names[SAMPLER_PATH_SIZE + SAMPLER_NAME_MAX];
};

struct sampler_stall_record {
    struct sampler_header header;
    struct unwind_state state;
    __u64 jit_file;
    __u32 tid;
};

struct sampler_mapping_record {
    struct sampler_header header;
    struct sampler_mapping mapping;
};

struct sampler_page_record {
    struct sampler_header header;
    __u64 address;
    __u8 bytes[SAMPLER_PAGE];
};

struct sampler_stack_record {
    struct sampler_header header;
    __u64 cgroup;
    char command[16];
    __u32 n_user, n_kernel;
    __u64 finished;
    /* From the leaf outwards: a sampler_place for each user frame, then the kernel's addresses. */
    __u64 words[2 * SAMPLER_USER_FRAMES + SAMPLER_KERNEL_FRAMES];
};
