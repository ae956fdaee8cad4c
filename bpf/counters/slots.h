/* Gives cgroups their slots as they are made. The kernel runs these tracepoints one at a time. */
#pragma once

#include "bpf/counters/maps.h"

#define ANCESTORS_MAX 512

static __always_inline __u64 cgroup_id(__u64 cgroup)
{
    return BPF_CORE_READ((struct cgroup *)cgroup, kn, id);
}

/* Returns SLOT_IDLE for a cgroup without a slot. */
__noinline int own_slot(__u64 cgroup)
{
    __u64 id = cgroup_id(cgroup);
    __u32 *slot = bpf_map_lookup_elem(&slots_by_id, &id);
    return slot ? (int)*slot : SLOT_IDLE;
}

__noinline int nearest_slot(__u64 cgroup)
{
    for (int i = 0; i < ANCESTORS_MAX && cgroup; i++) {
        int slot = own_slot(cgroup);
        if (slot != SLOT_IDLE)
            return slot;
        cgroup = (__u64)cgroup_parent((struct cgroup *)cgroup);
    }
    return SLOT_ROOT;
}

/* Returns 1 if more pieces follow, 0 after the last, or an error. */
__noinline int store_name_piece(__u32 slot, __u32 piece, __u64 name)
{
    char text[NAME_PIECE_SIZE] = {0};
    struct name_key key = {slot, piece};
    long size = bpf_probe_read_kernel_str(text, sizeof text, (char *)name + piece * (NAME_PIECE_SIZE - 1));
    if (size < 0 || (int)bpf_map_update_elem(&names, &key, text, BPF_ANY) < 0)
        return -1;
    return size == NAME_PIECE_SIZE;
}

static __always_inline bool store_name(__u32 slot, struct cgroup *cgroup)
{
    __u64 name = (__u64)BPF_CORE_READ(cgroup, kn, name);
    int more = 1;
    for (__u32 piece = 0; piece < NAME_PIECES_MAX && more > 0; piece++)
        more = store_name_piece(slot, piece, name);
    return more == 0;
}

static __always_inline struct slot_info *slot_info(__u32 slot)
{
    return slot == SLOT_IDLE ? NULL : bpf_map_lookup_elem(&slots, &slot);
}

static __always_inline bool give_slot(struct cgroup *cgroup)
{
    __u32 parent = own_slot((__u64)cgroup_parent(cgroup)), slot = SLOT_IDLE;
    if (parent == SLOT_IDLE || (int)bpf_map_pop_elem(&free_slots, &slot) < 0)
        return false;

    __u64 id = cgroup->kn->id;
    struct slot_info *info = slot_info(slot);
    if (info) {
        info->parent = parent;
        info->removed_ns = 0;
        info->version = 1;
    }
    /* The locks that these updates take also order the stores above before that of the id. */
    if (!info || !store_name(slot, cgroup) ||
        (int)bpf_map_update_elem(&slots_by_id, &id, &slot, BPF_ANY) < 0) {
        bpf_map_push_elem(&free_slots, &slot, 0);
        return false;
    }
    info->id = id;
    return true;
}

SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(on_mkdir, struct cgroup *cgroup)
{
    struct control *shared = the_control();
    if (shared && cgroup->root->hierarchy_id == hierarchy_id && !give_slot(cgroup))
        shared->refused++;
    return 0;
}

static __always_inline __u32 watched_slot(struct cgroup *cgroup)
{
    return cgroup->root->hierarchy_id == hierarchy_id ? own_slot(address_of(cgroup)) : SLOT_IDLE;
}

/* The slot stays: a dying task can still be on its way out, and user space has yet to read the row. */
SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(on_rmdir, struct cgroup *cgroup)
{
    struct slot_info *info = slot_info(watched_slot(cgroup));
    struct control *shared = the_control();
    if (!info || !shared)
        return 0;
    info->removed_ns = bpf_ktime_get_ns();
    if ((++shared->removed & removals_per_notice_mask) == 0)
        notify(NOTICE_REMOVALS, 0);
    return 0;
}

SEC("tp_btf/cgroup_rename")
int BPF_PROG(on_rename, struct cgroup *cgroup)
{
    __u32 slot = watched_slot(cgroup);
    struct slot_info *info = slot_info(slot);
    if (info && store_name(slot, cgroup))
        info->version++;
    return 0;
}
