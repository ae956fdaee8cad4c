/* The layout of the history file. docs/history.md describes it. */
#pragma once

#include "lib/history/db.h"
#include "lib/history/tally.h"

#define SCHEMA_VERSION 1

/* The keys of a period's tally are series * EVENT_IDS + event. */
#define EVENT_IDS 4096

/* Series without a row in the series table. */
#define SERIES_MEASURED 0 /* for how many nanoseconds each event was measured */
#define SERIES_HOST 1     /* events that belong to no cgroup */
#define SERIES_FIRST 2

#define SERIES_COLUMNS "path, unit, slice, namespace, pod, pod_uid, container, container_id"

/*
 * Whether the file has no tables yet. Fails for one that is not a history, or with -EPROTO for a newer one.
 */
bool schema_is_absent(struct db *db);

/* Outside a transaction. */
void schema_create(struct db *db);
