/* What both ends of the socket agree on. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/basics.h"
#include "lib/base/reason.h"

#define VARLINK_DEFAULT_SOCKET "/run/perfd/io.perfd"
#define VARLINK_GROUP "perfd"

#define VARLINK_REQUEST_MAX (1 << 20)
#define VARLINK_FDS_MAX 253 /* what the kernel passes in one message */

/* The daemon begins every reply with one of these, so a client finds the parameters without parsing. */
#define VARLINK_LAST "{\"parameters\":"
#define VARLINK_CONTINUES "{\"continues\":true,\"parameters\":"

#define VARLINK_JSON_FLAGS (JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE)

DEFINE_CLEANUP(struct json_object *, json_object_put)

int varlink_address(const char *path, struct sockaddr_un *address, struct reason *reason);
