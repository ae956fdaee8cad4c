/*
 * Finds a process's memory areas in the kernel's own tree, so that nobody has to follow its mmap() calls,
 * forks and execs. bpf_find_vma() will not do: it needs 5.17, and works only once in an interrupt. No lock is
 * held, so a concurrent change can make a search miss, which leaves one stack unfinished.
 */
#pragma once

#include "bpf/sampler_kernel.h"

#define RB_HEIGHT_MAX 36
#define MAPLE_HEIGHT_MAX 8
#define MAPLE_PIVOTS_MAX 15
#define MAPLE_TAG_MASK 0xffULL

struct area_search {
    struct mm_struct___sampler *mm;
    __u64 address;
    __u64 node; /* where the search is; in the end the area that holds the address, or 0 */
    __u64 last; /* the last address of that area, or of the hole */
    __u64 pivots[MAPLE_PIVOTS_MAX];
};

static __always_inline struct area_search *area_search(void);

/* These return whether the search goes on. */
__noinline int area_rb_descend(void)
{
    struct area_search *search = area_search();
    if (!search || !search->node || !bpf_core_field_exists(search->mm->mm_rb))
        return false;
    struct vm_area_struct___sampler *area =
        (void *)search->node - bpf_core_field_offset(struct vm_area_struct___sampler, vm_rb);
    __u64 start = BPF_CORE_READ(area, vm_start), end = BPF_CORE_READ(area, vm_end);
    if (search->address < start) {
        search->last = start - 1;
        search->node = (__u64)BPF_CORE_READ(area, vm_rb.rb_left);
    } else if (search->address >= end) {
        search->node = (__u64)BPF_CORE_READ(area, vm_rb.rb_right);
    } else {
        search->last = end - 1;
        search->node = (__u64)area;
        return false;
    }
    return true;
}

/* A pointer to a node has the node's type in its low bits. Slot i holds what lies up to pivot i. */
__noinline int area_maple_descend(void)
{
    struct area_search *search = area_search();
    if (!search || !search->node || !bpf_core_field_exists(search->mm->mm_mt))
        return false;
    struct maple_range_64___sampler *range = (void *)(search->node & ~MAPLE_TAG_MASK);
    struct maple_arange_64___sampler *gapped = (void *)range;
    __u32 type = search->node >> 3 & 0xf;
    bool has_gaps = type == bpf_core_enum_value(enum maple_type___sampler, maple_arange_64___sampler);
    __u32 n_pivots = (has_gaps ? bpf_core_field_size(gapped->pivot) : bpf_core_field_size(range->pivot)) / 8;
    void *slots =
        (void *)range + (has_gaps ? bpf_core_field_offset(gapped->slot) : bpf_core_field_offset(range->slot));
    bpf_core_read(search->pivots, sizeof search->pivots, &range->pivot);

    __u32 i = 0;
    for (; i < MAPLE_PIVOTS_MAX && i < n_pivots && (search->pivots[i] || i == 0); i++)
        if (search->pivots[i] >= search->address) {
            search->last = search->pivots[i];
            break;
        }
    bpf_probe_read_kernel(&search->node, sizeof search->node, slots + 8 * i);
    return type != bpf_core_enum_value(enum maple_type___sampler, maple_leaf_64___sampler);
}

__noinline int area_find(__u64 address)
{
    struct area_search *search = area_search();
    if (!search)
        return false;
    struct mm_struct___sampler *mm = search->mm;
    search->address = address;
    search->last = ~0ULL;
    if (bpf_core_field_exists(mm->mm_mt)) {
        search->node = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
        for (int i = 0; i < MAPLE_HEIGHT_MAX; i++)
            if (!area_maple_descend())
                return search->node != 0;
    } else {
        search->node = (__u64)BPF_CORE_READ(mm, mm_rb.rb_node);
        for (int i = 0; i < RB_HEIGHT_MAX; i++)
            if (!area_rb_descend())
                return search->node != 0;
    }
    return false;
}
