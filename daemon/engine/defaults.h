/* The events that are counted when none are configured. */
#pragma once

#include "daemon/engine/plan.h"

/* The PMU is tried once, so that its events neither come nor go with a reload. */
struct defaults {
    bool tried;
    struct reason left_out[DEFAULT_HARDWARE_COUNT];
};

/* Takes out of a plan those of the default hardware events that would multiplex, or are slow to read. For a
 * worker. */
void defaults_trim(struct defaults *defaults, struct plan *plan);
