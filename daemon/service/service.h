/* The daemon's side of systemd: activation, the fd store, readiness, the status line and the watchdog. */
#pragma once

#include "daemon/daemon.h"
#include "daemon/engine/engine.h"

/* Collects the fds that systemd passed. Without systemd, the other calls do nothing. */
int service_new(struct daemon *daemon, struct service **service);
void service_free(struct service *service);

/* The listening socket of socket activation, now the caller's, or -ENOENT. */
int service_take_socket(struct service *service);

/*
 * NULL without systemd. What is taken stays in the store, so there is no need to keep it again: replacing an
 * fd takes two messages, and a kill between them leaves none. Take at start: the rest is then dropped.
 */
const struct engine_store *service_store(struct service *service);

/* Reports that the daemon has started, and begins to feed the watchdog from the loop. */
int service_ready(struct service *service);

void service_reloading(struct service *service);

/* `failure` is NULL, or why the running configuration is not that of the files. */
void service_reloaded(struct service *service, const struct reason *failure);

void service_stopping(struct service *service);
