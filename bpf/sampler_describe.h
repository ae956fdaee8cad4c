/* Tells the daemon about each cgroup and file once in a period, while the sampled process still shows the
 * way. */
#pragma once

#include "bpf/hierarchy.h"
#include "bpf/sampler_kernel.h"
#include "bpf/sampler_layout.h"

const volatile __u32 page_shift;

__u32 period;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

/* The period in which each was last described. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u64);
    __type(value, __u32);
} described_files SEC(".maps"), described_cgroups SEC(".maps");

struct description {
    struct task_struct___sampler *task;
    struct dentry___sampler *dentry;
    struct mount___sampler *mount;
    struct cgroup *cgroup;
    __u64 size; /* of the names so far */
    union {
        struct sampler_file_record file;
        struct sampler_cgroup_record group;
    };
};

static __always_inline struct description *description(void);

static __always_inline bool is_described(void *described, __u64 id)
{
    __u32 *last = bpf_map_lookup_elem(described, &id);
    return last && *last == period;
}

static __always_inline void send_description(void *described, struct sampler_header *header, __u64 size)
{
    __u32 now = period;
    /* A new file must be opened at once: its process may be about to exit. */
    __u64 flags = bpf_map_lookup_elem(described, &header->id) ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP;
    if (bpf_ringbuf_output(&records, header, size, flags) == 0)
        bpf_map_update_elem(described, &header->id, &now, BPF_ANY);
}

static __always_inline bool add_name(struct description *out, char *names, const void *name)
{
    __u64 size = out->size;
    if (size >= SAMPLER_PATH_SIZE)
        return false;
    long added = bpf_probe_read_kernel_str(names + size, SAMPLER_NAME_MAX, name);
    if (added <= 0)
        return false;
    out->size = size + added;
    return true;
}

static __always_inline __u64 names_size(const struct description *out)
{
    __u64 size = out->size < SAMPLER_PATH_SIZE + SAMPLER_NAME_MAX ? out->size : 0;
    /* Else the compiler adds to a copy from before the check, of which 5.10's verifier knows no bounds. */
    barrier_var(size);
    return size;
}

/* These two return whether there is more of the path. */
__noinline int climb_file_path(void)
{
    struct description *out = description();
    if (!out)
        return false;
    struct dentry___sampler *dentry = out->dentry;
    struct mount___sampler *mount = out->mount;
    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        out->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        out->mount = BPF_CORE_READ(mount, mnt_parent);
        return out->mount != mount;
    }
    out->dentry = BPF_CORE_READ(dentry, d_parent);
    return add_name(out, out->file.names, BPF_CORE_READ(dentry, d_name.name)) && out->dentry != dentry;
}

__noinline int climb_cgroup_path(__u64 depth)
{
    struct description *out = description();
    if (!out || depth > SAMPLER_PATH_DEPTH)
        return false;
    struct cgroup *cgroup = out->cgroup;
    out->group.ids[depth] = BPF_CORE_READ(cgroup, kn, id);
    out->cgroup = cgroup_parent(cgroup);
    return out->cgroup && depth < SAMPLER_PATH_DEPTH &&
           add_name(out, out->group.names, BPF_CORE_READ(cgroup, kn, name));
}

__noinline int describe_cgroup(__u64 cgroup, __u64 id)
{
    struct description *out = description();
    if (!out || is_described(&described_cgroups, id))
        return 0;
    out->cgroup = (struct cgroup *)cgroup;
    out->size = 0;
    for (int depth = 0; depth <= SAMPLER_PATH_DEPTH && climb_cgroup_path(depth); depth++)
        ;
    out->group.header = (struct sampler_header){SAMPLER_CGROUP, id};
    send_description(&described_cgroups, &out->group.header,
                     __builtin_offsetof(struct sampler_cgroup_record, names) + names_size(out));
    return 0;
}

/* `file` is 0 for JIT code. The inode and the addresses are filled in already. */
__noinline int describe_file(__u64 file, __u64 id)
{
    struct description *out = description();
    if (!out || is_described(&described_files, id))
        return 0;
    struct task_struct___sampler *task = out->task, *parent = BPF_CORE_READ(task, real_parent);
    out->file.tasks[0] = BPF_CORE_READ(task, pid);
    out->file.tasks[1] = BPF_CORE_READ(parent, pid);
    out->file.tasks[2] = BPF_CORE_READ(parent, real_parent, pid);
    out->file.uid = bpf_get_current_uid_gid();

    struct pid___sampler *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid___sampler *inner = (void *)pid + bpf_core_field_offset(pid->numbers) +
                                   BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid___sampler);
    out->file.inner_pid = BPF_CORE_READ(inner, nr);

    out->size = 0;
    if (file) {
        struct file___sampler *mapped = (void *)file;
        out->dentry = BPF_CORE_READ(mapped, f_path.dentry);
        out->mount = (void *)BPF_CORE_READ(mapped, f_path.mnt) - bpf_core_field_offset(out->mount->mnt);
        for (int depth = 0; depth < SAMPLER_PATH_DEPTH && climb_file_path(); depth++)
            ;
    }
    out->file.header = (struct sampler_header){file ? SAMPLER_FILE : SAMPLER_JIT, id};
    send_description(&described_files, &out->file.header,
                     __builtin_offsetof(struct sampler_file_record, names) + names_size(out));
    return 0;
}

static __always_inline void read_inode(struct inode___sampler *inode, struct sampler_inode *out)
{
    out->number = BPF_CORE_READ(inode, i_ino);
    out->size = BPF_CORE_READ(inode, i_size);
    out->device = BPF_CORE_READ(inode, i_sb, s_dev);
    if (bpf_core_field_exists(inode->i_mtime_sec)) {
        out->modified_s = BPF_CORE_READ(inode, i_mtime_sec);
        out->modified_ns = BPF_CORE_READ(inode, i_mtime_nsec);
    } else if (bpf_core_field_exists(inode->__i_mtime)) {
        out->modified_s = BPF_CORE_READ(inode, __i_mtime.tv_sec);
        out->modified_ns = BPF_CORE_READ(inode, __i_mtime.tv_nsec);
    } else {
        out->modified_s = BPF_CORE_READ(inode, i_mtime.tv_sec);
        out->modified_ns = BPF_CORE_READ(inode, i_mtime.tv_nsec);
    }
}

static __always_inline __u64 jit_id(struct task_struct___sampler *task)
{
    return sampler_jit_id(BPF_CORE_READ(task, tgid), BPF_CORE_READ(task, group_leader, start_time));
}

/* Whether an area holds code. If so, fills in `mapping` and sees that the daemon knows its file. */
static __always_inline bool describe_area(struct description *out, struct vm_area_struct___sampler *area,
                                          struct sampler_mapping *mapping)
{
    __u64 flags = BPF_CORE_READ(area, vm_flags);
    if (!(flags & VM_EXEC))
        return false;
    struct task_struct___sampler *task = out->task;
    struct file___sampler *file = BPF_CORE_READ(area, vm_file);
    out->file.start = mapping->start = BPF_CORE_READ(area, vm_start);
    out->file.end = mapping->end = BPF_CORE_READ(area, vm_end);

    /* Some JITs write through a second, shared mapping of their code. */
    if (file && !(flags & VM_MAYSHARE)) {
        read_inode(BPF_CORE_READ(file, f_inode), &out->file.inode);
        mapping->place.file = sampler_file_id(&out->file.inode);
        mapping->place.offset = BPF_CORE_READ(area, vm_pgoff) << page_shift;
        describe_file((__u64)file, mapping->place.file);
    } else if (mapping->start == (__u64)BPF_CORE_READ(task, mm, context.vdso)) {
        mapping->place = (struct sampler_place){SAMPLER_FILE_VDSO, 0};
    } else {
        mapping->place = (struct sampler_place){jit_id(task), mapping->start};
        describe_file(0, mapping->place.file);
    }
    return true;
}
