/* The labels of profiles: a cgroup's path, and its names. */
#pragma once

#include "daemon/names/names.h"
#include "lib/stacks/stacks.h"

/* Adds unit, container, pod and namespace to each "cgroup" label. For the loop's thread. */
int labels_add_names(struct stacks *profile, struct names *names);

/* Whether a struct names_filter matches the labels' cgroup or one above it. For stacks_merge(). */
bool labels_match(const struct label *labels, size_t count, void *filter);

/* Whether a struct names_filter matches what a cgroup's path, in raw bytes, says about it. */
bool labels_match_path(const void *filter, const char *path);
