/*
 * One client's socket. Its events are edge-triggered, so a client that has only stopped writing stays quiet.
 */

#include <assert.h>
#include <poll.h>

#include "daemon/socket/internal.h"

#define OUTPUT_ROOM (32 << 10)
#define SPARE_OUTPUT_MAX (2 << 20)
#define READS_PER_TURN 16

bool connection_is_admin(const struct connection *connection)
{
    gid_t admin = connection->server->admin_group;
    if (connection->peer.uid == 0)
        return true;
    if (admin == (gid_t)-1)
        return false;
    if (connection->peer.gid == admin)
        return true;

    socklen_t size = 0;
    getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    AUTO(freep) gid_t *groups = size > 0 ? malloc(size) : NULL;
    if (!groups || getsockopt(connection->fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        if (groups[i] == admin)
            return true;
    return false;
}

static void set_bytes(struct connection *connection, size_t bytes)
{
    connection->user->bytes += bytes - connection->bytes;
    connection->server->bytes += bytes - connection->bytes;
    connection->bytes = bytes;
}

void connection_account(struct connection *connection)
{
    const struct call *call = &connection->call;
    set_bytes(connection, connection->inbox.bytes.capacity + connection->output.capacity + call->held_bytes +
                              call->request.memory_bytes);
    if (server_is_over_cap(connection->server))
        event_active(connection->server->trim, 0, 0);
}

void connection_wake(struct connection *connection)
{
    if (!connection->running)
        turns_queue(connection);
}

static void note_progress(struct connection *connection)
{
    TAILQ_REMOVE(&connection->user->connections, connection, link);
    TAILQ_INSERT_TAIL(&connection->user->connections, connection, link);
}

static void write_output(struct connection *connection)
{
    const struct buffer *output = &connection->output;
    size_t pending = output->size - connection->output_sent;
    if (pending == 0)
        return;
    ssize_t sent = send(connection->fd, output->data + connection->output_sent, pending, MSG_NOSIGNAL);
    if (sent > 0) {
        connection->output_sent += (size_t)sent;
        note_progress(connection);
    }
    connection->blocked = sent != (ssize_t)pending;
    if ((sent < 0 && errno != EAGAIN) || (connection->blocked && event_add(connection->writable, NULL) < 0))
        connection->broken = true;
}

static void reclaim_output(struct connection *connection)
{
    struct buffer *output = &connection->output, *spare = &connection->server->spare_output;
    size_t sent = connection->output_sent;
    if (sent > 0 && sent >= output->size - sent) {
        memmove(output->data, output->data + sent, output->size -= sent);
        connection->output_base += sent;
        connection->output_sent = 0;
    }
    if (output->size > 0 || connection->call.replying)
        return;
    if (output->capacity > spare->capacity && output->capacity <= SPARE_OUTPUT_MAX && !output->failed) {
        struct buffer smaller = *spare;
        *spare = *output;
        *output = smaller;
    }
    buffer_release(output);
}

bool connection_send(struct connection *connection)
{
    struct buffer *output = &connection->output;
    connection->broken |= output->failed;
    if (connection->broken || connection->call.request.oneway)
        connection->output_sent = output->size;
    else if (!connection->blocked)
        write_output(connection);
    reclaim_output(connection);
    connection_account(connection);
    if (connection->broken)
        connection_wake(connection);
    return !connection->broken && output->size - connection->output_sent < OUTPUT_ROOM;
}

static void clear_call(struct connection *connection)
{
    request_release(&connection->call.request);
    passed_fds_release(&connection->call.fds);
    connection->call = (struct call){.connection = connection};
}

/* Begins the next call, if its request is complete. */
static bool begin_call(struct connection *connection)
{
    struct call *call = &connection->call;
    const char *text;
    size_t size;
    int r = inbox_next(&connection->inbox, &text, &size, &call->fds);
    if (r == 0)
        return false;

    struct reason reason;
    if (r < 0)
        reason_format(&reason, r, "the request is longer than %d bytes", VARLINK_REQUEST_MAX);
    else if ((r = request_parse(text, size, &call->request, &reason)) == 0 && call->fds.incomplete)
        r = reason_set(&reason, -EMFILE, "perfd cannot take all the files that came with the request: %m");
    inbox_shrink(&connection->inbox);
    note_progress(connection);

    call->state = CALL_OPEN;
    if (r < 0)
        call_fail(call, r, "%s", reason.text);
    else
        dispatch_call(connection->server, call);
    assert(call->state != CALL_OPEN || call->hooks.cancelled);
    return true;
}

/* The client has written its last. */
static void end_input(struct connection *connection)
{
    if (!inbox_has_text(&connection->inbox)) {
        connection->broken = true;
        return;
    }
    inbox_release(&connection->inbox);
    connection->call.state = CALL_OPEN;
    call_fail(&connection->call, -EBADMSG, "the request does not end with a NUL byte");
}

/* Serves at most one request, and reads until the socket is empty or another turn is queued. */
static void serve(struct connection *connection)
{
    bool served = false;
    for (unsigned reads = 0;; reads++) {
        if (connection->call.state == CALL_ENDED)
            clear_call(connection);
        if (connection->broken || connection->call.state == CALL_OPEN || connection->output.size > 0)
            return;
        if (reads == READS_PER_TURN || (served && connection->inbox.bytes.size > 0)) {
            turns_queue(connection);
            return;
        }
        if (begin_call(connection)) {
            served = true;
            continue;
        }
        int r = inbox_read(&connection->inbox, connection->fd, connection_is_admin(connection));
        if (r == 0) {
            end_input(connection);
        } else if (r < 0) {
            connection->broken = r != -EAGAIN;
            inbox_shrink(&connection->inbox);
            return;
        }
    }
}

/*
 * Only a close cancels a call: socat and its kind shut down their writing side, and still wait for replies.
 */
static bool client_left(const struct connection *connection)
{
    struct pollfd state = {.fd = connection->fd};
    return connection->call.state == CALL_OPEN && !connection->call.request.oneway && !connection->blocked &&
           poll(&state, 1, 0) > 0;
}

void connection_take_turn(struct connection *connection)
{
    struct server *server = connection->server;
    struct call *call = &connection->call;
    connection->running = true;
    if (connection->may_write) {
        connection->may_write = connection->blocked = false;
        if (connection_send(connection) && call->state == CALL_OPEN && call->wants_room) {
            call->wants_room = false;
            if (call->hooks.drained)
                call->hooks.drained(call->hooks.context);
        }
    }
    serve(connection);
    connection->running = false;

    if (connection->broken || client_left(connection))
        connection_free(connection);
    else
        connection_account(connection);
    server_trim(server);
}

static void on_socket(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    connection->may_write |= (what & EV_WRITE) != 0;
    turns_queue(connection);
}

int connection_new(struct server *server, struct user *user, int fd, const struct ucred *peer)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        server_release_user(server, user);
        return -ENOMEM;
    }
    *connection = (struct connection){
        .server = server,
        .user = user,
        .fd = fd,
        .peer = *peer,
        .call.connection = connection,
        .readable = event_new(server->base, fd, EV_READ | EV_ET | EV_PERSIST, on_socket, connection),
        .writable = event_new(server->base, fd, EV_WRITE | EV_ET, on_socket, connection),
    };
    TAILQ_INSERT_TAIL(&user->connections, connection, link);
    user->n_connections++;
    server->n_connections++;
    server->n_guests += peer->uid != 0;
    if (connection->readable && connection->writable && event_add(connection->readable, NULL) == 0)
        return 0;
    connection_free(connection);
    return -ENOMEM;
}

void connection_free(struct connection *connection)
{
    struct server *server = connection->server;
    struct call *call = &connection->call;
    connection->broken = connection->running = true;
    if (call->state == CALL_OPEN)
        call->hooks.cancelled(call->hooks.context);
    clear_call(connection);
    connection->output.size = connection->output_sent = 0;
    reclaim_output(connection);
    inbox_release(&connection->inbox);

    struct event *events[] = {connection->readable, connection->writable};
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        if (events[i])
            event_free(events[i]);
    close(connection->fd);

    set_bytes(connection, 0);
    turns_cancel(connection);
    TAILQ_REMOVE(&connection->user->connections, connection, link);
    connection->user->n_connections--;
    server->n_connections--;
    server->n_guests -= connection->peer.uid != 0;
    server_release_user(server, connection->user);
    free(connection);
}
