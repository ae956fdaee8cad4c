/* The [Counting] section. */
#pragma once

#include "daemon/engine/engine.h"
#include "lib/config/config.h"

extern const struct config_section counting_section;

/* `options` points into `config` and into `*events`, which the caller frees. */
int counting_options(const struct config *config, struct engine_options *options, char **events,
                     struct reason *reason);
