/* The always-on counts: their configuration, and the io.perfd interface. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/engine/engine.h"
#include "lib/config/config.h"

/* Whether the daemon would take the [Counting] section. Needs no privileges. */
int counts_check(const struct config *config, struct reason *reason);

/* Unless it fails at once, calls `done` from the loop. A failure changes nothing. */
int counts_reconfigure(struct daemon *daemon, const struct config *config, engine_done_fn *done,
                       void *context, struct reason *reason);
