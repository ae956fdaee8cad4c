/* The Varlink server. All calls are made on the loop. */
#pragma once

#include <event2/event.h>
#include <json-c/json.h>
#include <sys/socket.h>

#include "lib/base/buffer.h"
#include "lib/base/reason.h"

struct server;

/* One request. It lives until its last reply or error, or until its `cancelled` hook returns. */
struct call;

struct method {
    const char *name; /* without the interface */
    /* `parameters` is an object that has been checked against the description, valid while the call lives.
     * The handler replies now or later. */
    void (*handle)(struct call *call, struct json_object *parameters, void *context);
    bool admin; /* needs root or the admin group */
};

struct interface {
    const char *name;
    const char *description;      /* in Varlink's interface language */
    const struct method *methods; /* ends with an empty one */
};

int server_new(struct event_base *base, struct server **server);

/* Cancels every call and closes every connection, so that features can stop. */
void server_close(struct server *server);
void server_free(struct server *server);

/* Claims the path without accepting yet: fails if a daemon is there, and replaces a stale socket. */
int server_claim(struct server *server, const char *path, struct reason *reason);

/* Takes a listening socket from socket activation instead. */
int server_adopt(struct server *server, int fd);

/* Begins to accept connections. */
int server_listen(struct server *server, struct reason *reason);

int server_add_interface(struct server *server, const struct interface *interface, void *context);

/* (gid_t)-1 for none. */
void server_set_admin_group(struct server *server, gid_t group);
unsigned server_connections(const struct server *server);

/* How many were refused or closed to stay within the limits. */
uint64_t server_dropped_connections(const struct server *server);

const struct ucred *call_peer(const struct call *call);
bool call_is_admin(const struct call *call);
bool call_wants_more(const struct call *call);

/* Takes the fd that came with the request at `index`, or returns -EBADF. Fds not taken are closed. Only
 * admins can pass any. */
int call_take_fd(struct call *call, unsigned index);

enum reply_kind {
    REPLY_LAST,
    REPLY_CONTINUES, /* only if call_wants_more() */
};

/* These take over `parameters`, which may be NULL for none. No hook is called from inside them. */
void call_reply(struct call *call, enum reply_kind kind, struct json_object *parameters);
void call_error(struct call *call, const char *error, struct json_object *parameters);

/* io.perfd.Failed (message: string, errno: int): the error for anything that a person is to read. */
void call_fail(struct call *call, int error, const char *format, ...) __attribute__((format(printf, 3, 4)));

/*
 * A large reply, written by hand and in pieces: begin, append the parameters object to the buffer, end.
 * Between pieces, call_flush() sends what it can and says whether there is room for more; if not, wait for
 * `drained`.
 */
struct buffer *call_begin_reply(struct call *call, enum reply_kind kind);
struct buffer *call_output(struct call *call);
void call_end_reply(struct call *call);
bool call_flush(struct call *call);

/* Has `drained` called in the client's next turn with room. For work that a timer begins. */
void call_await_turn(struct call *call);

struct call_hooks {
    void (*cancelled)(void *context); /* the client left or was dropped: the call is gone */
    void (*drained)(void *context);   /* there is room again after call_flush() said no */
    void *context;
};

/* Needed by any handler that replies later. */
void call_set_hooks(struct call *call, const struct call_hooks *hooks);

/* Counts memory that the call holds, such as a snapshot, towards the cap across all clients. */
void call_set_held_bytes(struct call *call, size_t bytes);
