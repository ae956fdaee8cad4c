/* The handlers of io.perfd.Trace. Their context is the daemon. */
#pragma once

#include "daemon/socket/server.h"

void syscalls_run(struct call *call, struct json_object *parameters, void *daemon);
void functions_run(struct call *call, struct json_object *parameters, void *daemon);
void catalog_list(struct call *call, struct json_object *parameters, void *daemon);
