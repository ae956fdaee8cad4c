/*
 * Keeps an instance's lists of threads in step with a job's target. The kernel adds children by itself; it
 * knows nothing of cgroups, so each move between them calls for a refresh. For workers.
 */
#pragma once

#include "daemon/trace/instance.h"
#include "daemon/trace/session.h"
#include "lib/trace/tids.h"

/* Freed with free(). */
struct members;

/* Fills the lists. */
int members_new(struct instance *instance, const struct session_setup *setup, struct members **result,
                struct reason *reason);
int members_refresh(struct members *members, struct reason *reason);

/* Keeps those of `tids` that the lists leave out, and adds their number to `*count`. */
int members_count_untraced(struct members *members, struct tids *tids, uint64_t *count,
                           struct reason *reason);
