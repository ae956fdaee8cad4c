/*
 * Chooses cgroups by path and by name. A cgroup must match one pattern of each list that is given. Patterns
 * are globs in which * also matches slashes and a backslash is itself.
 *
 * In `cgroups`, a pattern that holds a slash is a path, and the leading slash may be left out. Any other is
 * tried on the whole path, on each of its parts (so nginx.service and system.slice select what is below them
 * too), on the container and on the pod. A container is given by its name or by 12 or more digits of its id,
 * and a pod by its name or UID.
 */
#pragma once

#include <json-c/json.h>

#include "lib/base/reason.h"
#include "lib/names/names.h"

#define NAMES_FILTER_PATTERNS_MAX 1024

/* The Varlink parameters that a filter is made from. */
#define NAMES_FILTER_IDL                                                                                     \
    "cgroups: ?[]string, units: ?[]string, containers: ?[]string, pods: ?[]string, namespaces: ?[]string"

struct names_filter;

/* Copies what it needs, and ignores other members. With no patterns it gives NULL, which matches all. */
int names_filter_new(struct json_object *parameters, struct names_filter **filter, struct reason *reason);
void names_filter_free(struct names_filter *filter);
DEFINE_CLEANUP(struct names_filter *, names_filter_free)

/* `path` is valid UTF-8, as in cgroup_identity.text. Thread-safe. */
bool names_filter_matches(const struct names_filter *filter, const char *path,
                          const struct cgroup_names *names);

/* If not, it looks only at paths, and `names` may be NULL. */
bool names_filter_needs_names(const struct names_filter *filter);
