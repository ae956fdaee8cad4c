/* Where a task is in a cgroup hierarchy. Hierarchies are numbered as in /proc/self/cgroup: 0 is v2. */
#pragma once

#include "bpf/kernel.h"

#define HIERARCHIES_MAX 24

/* A v1 hierarchy without controllers is found only through the list of links. Read the result with
 * BPF_CORE_READ. */
static __always_inline struct cgroup *css_set_cgroup(struct css_set *set, int hierarchy_id)
{
    if (hierarchy_id == 0)
        return BPF_CORE_READ(set, dfl_cgrp);
    struct list_head *head = __builtin_preserve_access_index(&set->cgrp_links);
    struct list_head *at = BPF_CORE_READ(head, next);
    for (int i = 0; i < HIERARCHIES_MAX && at && at != head; i++) {
        struct cgrp_cset_link *link = (void *)at - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
        struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);
        if (BPF_CORE_READ(cgroup, root, hierarchy_id) == hierarchy_id)
            return cgroup;
        at = BPF_CORE_READ(at, next);
    }
    return NULL;
}

static __always_inline struct cgroup *cgroup_parent(struct cgroup *cgroup)
{
    /* `self` comes first in struct cgroup. */
    return (struct cgroup *)BPF_CORE_READ(cgroup, self.parent);
}
