/* The blocking Varlink client. Failures come with words that say what to do. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

#include "lib/base/basics.h"
#include "lib/base/reason.h"
#include "lib/varlink/message.h"

struct client;

/* Connects to $PERFD_SOCKET, or to VARLINK_DEFAULT_SOCKET. The fd is closed on exec. */
int client_connect(struct client **client, struct reason *reason);
void client_free(struct client *client);
DEFINE_CLEANUP(struct client *, client_free)

struct client_request {
    const char *method;             /* in full: "io.perfd.GetCounts" */
    struct json_object *parameters; /* taken over, also on failure; may be NULL */
    bool more;
    const int *fds; /* they stay the caller's */
    size_t n_fds;
};

int client_send(struct client *client, const struct client_request *request, struct reason *reason);

/*
 * Waits for the next reply, through signals. Returns 1 if more replies follow, and 0 for the last. An error
 * reply gives negative errno: the daemon's own for io.perfd.Failed, whose message becomes the reason. A
 * daemon that left gives -ECONNRESET. `parameters` may be NULL; else it gets an object that the caller puts.
 */
int client_receive(struct client *client, struct json_object **parameters, struct reason *reason);

/* The same, unparsed: the text of the parameters object, with a NUL after it, valid until the next receive or
 * client_ready(). */
int client_receive_raw(struct client *client, const char **parameters, size_t *size, struct reason *reason);

/* Sends and receives once. Takes over `parameters`. It and `reply` may be NULL. */
int client_call(struct client *client, const char *method, struct json_object *parameters,
                struct json_object **reply, struct reason *reason);

/* The same on a connection of its own. */
int client_ask(const char *method, struct json_object *parameters, struct json_object **reply,
               struct reason *reason);

/*
 * For poll(). Replies may wait in the client's buffer, where poll() does not see them, so before each poll()
 * receive while client_ready(). That never blocks, and is true when a receive would not block either.
 */
int client_fd(const struct client *client);
bool client_ready(struct client *client);
