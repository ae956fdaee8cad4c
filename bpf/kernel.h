/*
 * The kernel types that the programs read, declared by hand: a dumped vmlinux.h ties the build to one kernel
 * and compiler. libbpf finds the real offsets at load time. A program that needs more fields declares a
 * flavour of its own, such as struct task_struct___trace.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#define KERNEL_TYPE __attribute__((preserve_access_index))

struct kernfs_node {
    __u64 id;
    const char *name;
} KERNEL_TYPE;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
} KERNEL_TYPE;

struct cgroup_root {
    int hierarchy_id;
} KERNEL_TYPE;

struct cgroup {
    struct cgroup_subsys_state self;
    int level;
    struct kernfs_node *kn;
    struct cgroup_root *root;
} KERNEL_TYPE;

struct list_head {
    struct list_head *next;
} KERNEL_TYPE;

struct css_set {
    struct cgroup *dfl_cgrp;
    struct list_head cgrp_links;
} KERNEL_TYPE;

struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
} KERNEL_TYPE;

struct task_struct {
    int pid;
    int tgid;
    unsigned int flags;
    char comm[16];
    struct css_set *cgroups;
    struct task_struct *group_leader;
} KERNEL_TYPE;

char LICENSE[] SEC("license") = "Dual MIT/GPL";
