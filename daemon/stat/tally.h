/* What the selected cgroups counted, from one snapshot of an engine to the next. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/stat/selection.h"
#include "lib/stat/table.h"

struct tally;

/* `names` are what the engine calls the table's events; NULL for one that it lacks. All begin disabled. */
int tally_new(const struct selection *selection, char *const *names, const struct stat_table *table,
              struct tally **tally);
void tally_free(struct tally *tally);

/* Adds what enabled events have counted since the last update. The first only sets the baseline. */
int tally_update(struct tally *tally, const struct snapshot *snapshot);

/* Where the table keeps CPUs apart, the counts come this way instead, after the snapshot's update. */
void tally_add_share(struct tally *tally, const struct snapshot *snapshot, const struct engine_share *share);
void tally_set_enabled(struct tally *tally, size_t event, bool enabled);

/* Whether the cgroup at `path` has existed, as far as the engine remembers. */
bool tally_has_seen(const struct tally *tally, const char *path);

/* How many cgroups were left out for lack of room. */
uint64_t tally_dropped(const struct tally *tally);

/* Moves the sums into the table. Returns 1 if its cgroups have changed, else 0. */
int tally_report(struct tally *tally, struct stat_table *table);
