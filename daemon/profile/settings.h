/* The [Profile] section. */
#pragma once

#include <stdbool.h>

#include "lib/config/config.h"

struct profile_settings {
    char **cgroups;
    uint64_t frequency, interval_ns, max_age_ns, max_bytes;
    bool serve_http;
    char *debug_directory;
};

extern const struct config_section profile_section;
