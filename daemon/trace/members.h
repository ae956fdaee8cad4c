/*
 * Keeps an instance's lists of threads in step with a job's target. The kernel adds children by itself; it
 * knows nothing of cgroups, so each move between them calls for a refresh. For workers.
 */
#pragma once

#include "daemon/trace/instance.h"
#include "daemon/trace/session.h"

struct members;

/* Fills the lists, and sets setup->refresh_fd for a target of cgroups. */
int members_new(struct instance *instance, struct session_setup *setup, struct members **result,
                struct reason *reason);
int members_refresh(struct members *members, struct reason *reason);
void members_free(struct members *members);
