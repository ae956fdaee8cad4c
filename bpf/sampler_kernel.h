/* The kernel types that the stack sampler reads, beyond kernel.h's. */
#pragma once

#include "bpf/kernel.h"

#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define VM_EXEC 0x4
#define VM_MAYSHARE 0x80

enum bpf_func_id___sampler {
    BPF_FUNC_task_pt_regs___sampler = 1,
};

struct pt_regs___sampler {
    int unused;
} KERNEL_TYPE;

struct qstr___sampler {
    const unsigned char *name;
} KERNEL_TYPE;

struct dentry___sampler {
    struct dentry___sampler *d_parent;
    struct qstr___sampler d_name;
} KERNEL_TYPE;

struct vfsmount___sampler {
    struct dentry___sampler *mnt_root;
} KERNEL_TYPE;

struct mount___sampler {
    struct mount___sampler *mnt_parent;
    struct dentry___sampler *mnt_mountpoint;
    struct vfsmount___sampler mnt;
} KERNEL_TYPE;

struct path___sampler {
    struct vfsmount___sampler *mnt;
    struct dentry___sampler *dentry;
} KERNEL_TYPE;

struct super_block___sampler {
    __u32 s_dev;
} KERNEL_TYPE;

struct timespec64___sampler {
    __s64 tv_sec;
    long tv_nsec;
} KERNEL_TYPE;

/* The time of modification has had three forms: up to 6.6, up to 6.10, and since. */
struct inode___sampler {
    struct super_block___sampler *i_sb;
    unsigned long i_ino;
    __s64 i_size;
    struct timespec64___sampler i_mtime, __i_mtime;
    __s64 i_mtime_sec;
    __u32 i_mtime_nsec;
} KERNEL_TYPE;

struct file___sampler {
    struct path___sampler f_path;
    struct inode___sampler *f_inode;
} KERNEL_TYPE;

struct rb_node___sampler {
    struct rb_node___sampler *rb_right, *rb_left;
} KERNEL_TYPE;

struct rb_root___sampler {
    struct rb_node___sampler *rb_node;
} KERNEL_TYPE;

struct maple_tree___sampler {
    void *ma_root;
} KERNEL_TYPE;

struct maple_range_64___sampler {
    unsigned long pivot[15];
    void *slot[16];
} KERNEL_TYPE;

struct maple_arange_64___sampler {
    unsigned long pivot[9];
    void *slot[10];
} KERNEL_TYPE;

enum maple_type___sampler {
    maple_leaf_64___sampler,
    maple_arange_64___sampler,
};

struct vm_area_struct___sampler {
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    struct file___sampler *vm_file;
    struct rb_node___sampler vm_rb;
} KERNEL_TYPE;

/* Areas are in a red-black tree before 6.1, and in a maple tree since. */
struct mm_struct___sampler {
    struct rb_root___sampler mm_rb;
    struct maple_tree___sampler mm_mt;
    int map_count;
    unsigned long start_stack;
    struct {
        void *vdso;
    } KERNEL_TYPE context;
} KERNEL_TYPE;

struct upid___sampler {
    int nr;
} KERNEL_TYPE;

struct pid___sampler {
    unsigned int level;
    struct upid___sampler numbers[1];
} KERNEL_TYPE;

struct task_struct___sampler {
    void *stack;
    long state; /* before 5.14 */
    unsigned int __state;
    int pid, tgid;
    unsigned int flags, in_execve : 1;
    char comm[16];
    __u64 start_time;
    struct mm_struct___sampler *mm;
    struct task_struct___sampler *group_leader, *real_parent;
    struct pid___sampler *thread_pid;
} KERNEL_TYPE;
