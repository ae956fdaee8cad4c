/* The names of cgroups, kept up to date from the folders of the kubelet and Docker. For the loop's thread. */
#pragma once

#include "lib/counts/snapshot.h"
#include "lib/names/filter.h"

struct names;

/*
 * Never NULL, never blocks, and after the first call for a cgroup costs a comparison. A name that was once
 * found stays, also after the cgroup's removal. The strings are equal, not shared, between cgroups.
 */
const struct cgroup_names *names_get(struct names *names, struct cgroup_identity *cgroup);

/* Looks up every row, so that another thread can use cgroup_identity_names(). */
void names_get_all(struct names *names, const struct snapshot *snapshot);

/* Rises whenever a name was learnt from disk, so that names_get() may have more to say. */
uint64_t names_generation(const struct names *names);

static inline bool names_match(struct names *names, const struct names_filter *filter,
                               struct cgroup_identity *cgroup)
{
    return !filter ||
           names_filter_matches(filter, cgroup->text,
                                names_filter_needs_names(filter) ? names_get(names, cgroup) : NULL);
}
