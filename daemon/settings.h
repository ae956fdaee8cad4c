/* The [Daemon] section, and the whole configuration from its files and the command line. */
#pragma once

#include <sys/types.h>

#include "lib/config/config.h"

#define SETTINGS_DEFAULT_PATH SYSCONFDIR "/perfd/perfd.conf"

/* config_get(daemon->config, &daemon_section) */
struct daemon_settings {
    char *state_directory; /* never NULL; whoever writes there creates it */
    char *admin_group;
};

extern const struct config_section daemon_section;

/* What the command line says. Each member may be NULL. */
struct settings_source {
    const char *path, *state_directory, *events, *listen;
};

/* Reads files and looks up names, so it may block. `admin_group` is (gid_t)-1 for none. */
int settings_load(const struct settings_source *source, struct config **config, gid_t *admin_group,
                  struct reason *reason);
