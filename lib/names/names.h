/* What people call a cgroup. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/base/basics.h"

#define CONTAINER_ID_SIZE 64
#define POD_UID_SIZE 36

/* Valid UTF-8, or NULL for none. A cgroup below a unit, container or pod has that one's names too. */
struct cgroup_names {
    const char *unit, *slice; /* as systemd writes them, with escapes such as \x2d */
    const char *container_id, *container;
    const char *pod_uid, *pod, *namespace;
    /* Those that are set, as JSON members with a comma before each: ,"unit":"a.service","slice":"-.slice" */
    const char *json;
    size_t json_size;
    /* What was known before more arrived: another thread may still be reading it. */
    struct cgroup_names *former;
};

/* Each is one block with its strings. */
static inline void names_free(struct cgroup_names *names)
{
    for (struct cgroup_names *former; names; names = former) {
        former = names->former;
        free(names);
    }
}

/* The Varlink fields that `json` may hold. */
#define NAMES_IDL                                                                                            \
    "unit: ?string, slice: ?string, containerId: ?string, container: ?string, podUid: ?string, "             \
    "pod: ?string, namespace: ?string"

/* What a path alone tells. Empty for none. */
struct path_names {
    char unit[256], slice[256];
    char container_id[CONTAINER_ID_SIZE + 1];
    char pod_uid[POD_UID_SIZE + 1]; /* with dashes, or the 32 digits of a static pod */
};

/* `path` is valid UTF-8, as in cgroup_identity.text. */
void names_from_path(const char *path, struct path_names *names);
