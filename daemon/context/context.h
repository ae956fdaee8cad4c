#pragma once

#include "daemon/daemon.h"
#include "lib/context/context.h"

/* The controllers' mounts, found at the first call. They last until the feature stops. Any thread. */
const struct context_mounts *context_mounts(struct controllers *controllers);
