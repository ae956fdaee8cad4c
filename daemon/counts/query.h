/* GetCounts and WatchCounts: snapshots, written as fast as the client reads them. */
#pragma once

#include "daemon/socket/server.h"

/* `context` is the daemon. */
void query_get_counts(struct call *call, struct json_object *parameters, void *context);
void query_watch_counts(struct call *call, struct json_object *parameters, void *context);

/* Root gets a fresh snapshot. Others share a recent one, so that they cannot cause a storm of interrupts. */
uint64_t query_max_age_ns(const struct call *call);
