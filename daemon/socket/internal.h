/* What the server's files share. */
#pragma once

#include <sys/queue.h>

#include "daemon/socket/address.h"
#include "daemon/socket/inbox.h"
#include "daemon/socket/server.h"
#include "lib/base/map.h"
#include "lib/varlink/request.h"

enum call_state {
    CALL_NONE,
    CALL_OPEN,
    CALL_ENDED, /* the last reply is written, and the request not yet freed */
};

struct call {
    struct connection *connection;
    enum call_state state;
    struct request request;
    struct passed_fds fds;
    struct call_hooks hooks;
    size_t held_bytes;
    bool wants_room;      /* call_flush() said no */
    bool replying;        /* between begin and end */
    enum reply_kind kind; /* of that reply */
    uint64_t reply_start; /* its place among all bytes of the connection's output */
};

/* The connections of one uid, the one that has gone longest without progress first. */
struct user {
    uid_t uid;
    unsigned n_connections;
    size_t bytes;
    TAILQ_HEAD(, connection) connections;
    TAILQ_HEAD(, connection) waiting; /* for a turn */
    TAILQ_ENTRY(user) waiting_link;
};

/* Requests are answered one at a time, and the next is not read until the last reply has left. */
struct connection {
    struct server *server;
    struct user *user;
    TAILQ_ENTRY(connection) link, waiting_link;
    int fd;
    struct ucred peer;
    struct event *readable, *writable;
    struct inbox inbox;
    struct call call;
    struct buffer output;
    size_t output_sent;    /* of `output` */
    uint64_t output_base;  /* bytes that came before `output` */
    size_t bytes;          /* counted towards the cap */
    bool blocked;          /* the socket is full */
    bool broken;           /* to be dropped in its next turn */
    bool may_write;        /* its next turn tries the socket again */
    bool waiting, running; /* for its turn, and in it */
};

struct server {
    struct event_base *base;
    struct address address;
    struct event *accepting, *retry, *trim, *turns;
    bool accept_failing, turns_due;
    TAILQ_HEAD(, user) waiting;
    gid_t admin_group;
    struct map interfaces;                        /* by name */
    struct map users;                             /* by uid */
    unsigned n_connections, n_guests, max_guests; /* guests are all but root */
    size_t bytes;
    uint64_t n_dropped;
    struct buffer spare_output; /* passed from reply to reply, so that its pages stay mapped */
};

/* Takes over `fd`, also on failure. */
int connection_new(struct server *server, struct user *user, int fd, const struct ucred *peer);
void connection_free(struct connection *connection);
bool connection_is_admin(const struct connection *connection);

/* Gives the connection a turn soon, from the loop. */
void connection_wake(struct connection *connection);

/* May free it. */
void connection_take_turn(struct connection *connection);

/* turns.c. The context of the last is the server. */
void turns_queue(struct connection *connection);
void turns_cancel(struct connection *connection);
void turns_run(evutil_socket_t fd, short what, void *context);

/* Sends what the socket takes, and says whether there is room for more. */
bool connection_send(struct connection *connection);

/* Brings the count of its memory up to date. */
void connection_account(struct connection *connection);

/* Drops connections while all together hold too much. Calls hooks. */
void server_trim(struct server *server);
bool server_is_over_cap(const struct server *server);

/* Frees a user that has no connection left. */
void server_release_user(struct server *server, struct user *user);

/* Adds org.varlink.service. */
int dispatch_start(struct server *server);
void dispatch_stop(struct server *server);
void dispatch_call(struct server *server, struct call *call);

/* One of org.varlink.service's errors with one string. */
void call_service_error(struct call *call, const char *error, const char *member, const char *value);

/* A whole io.perfd.Failed reply. */
void reply_add_failure(struct buffer *out, int error, const char *message);
