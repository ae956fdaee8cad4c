/* The cgroups that a stat job asks for, by name and by pattern. */
#pragma once

#include <json-c/json.h>

#include "daemon/jobs/target.h"
#include "lib/counts/snapshot.h"
#include "lib/stat/pattern.h"

struct selected {
    char *name; /* as typed; empty for the whole host */
    char *path; /* where it is, or would be; NULL for the whole host */
};

/* Zeroed is empty. */
struct selection {
    struct selected *names;
    size_t n_names;
    struct stat_pattern *patterns;
    size_t n_patterns;
};

/* From the request's `cgroups` and `cgroupPatterns`. These two are for a worker. */
int selection_parse(struct selection *selection, struct json_object *parameters, const char *mount,
                    const struct snapshot *snapshot, struct reason *reason);

bool selection_has_pattern_for(const struct selection *selection, const char *path);
void selection_release(struct selection *selection);
