/* Hears of the threads that move into and out of a job's cgroups. */
#pragma once

#include "daemon/jobs/target.h"
#include "lib/trace/leavers.h"
#include "lib/trace/tids.h"

struct moves;

/* For a worker. `leavers` belongs to the loop. */
int moves_new(const struct job_target *target, int hierarchy_id, struct leavers *leavers,
              struct moves **result);
void moves_free(struct moves *moves);

/* Readable when there is a move to take. */
int moves_fd(const struct moves *moves);

/* For a worker: adds the threads that were moved to a place inside since the last call. */
int moves_take(struct moves *moves, struct tids *entered);

/* On the loop: brings the leavers up to now. */
int moves_tell_leavers(struct moves *moves);
