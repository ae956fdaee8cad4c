/* Gets profiles: from a job, from the continuous window or from a file. Each complains if it fails. */
#pragma once

#include "cli/profile/options.h"

struct fetched {
    struct stacks *profile, *base;
    int status; /* the workload's */
};

void fetched_release(struct fetched *fetched);

/* Sets `profile` unless the job failed, and `base` for BASELINE_CGROUP. */
int fetch_live(struct profile_options *options, struct fetched *fetched);

/* Sets `base` too for BASELINE_CGROUP and BASELINE_EARLIER. */
int fetch_past(const struct profile_options *options, struct fetched *fetched);

int fetch_file(const char *path, struct stacks **profile);
