/* Re-reads the configuration on SIGHUP and on io.perfd.Service.Reload. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/settings.h"

struct reload;

/* `source` must outlive the result. */
int reload_new(struct daemon *daemon, const struct settings_source *source, struct reload **reload);

/* A reload that is under way goes no further, so that features can stop. */
void reload_abandon(struct reload *reload);

/* Only once the workers have drained. */
void reload_free(struct reload *reload);
