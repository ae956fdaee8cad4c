/* Accepts connections, and keeps them within the limits on number and memory. */

#include <fcntl.h>
#include <sys/resource.h>

#include "daemon/log.h"
#include "daemon/socket/internal.h"

#define BYTES_MAX (64 << 20)
#define ROOT_CONNECTIONS_MAX 4096
#define GUEST_CONNECTIONS_MAX 2048
#define ACCEPTS_PER_TURN 256
#define ACCEPT_RETRY_US 100000

bool server_is_over_cap(const struct server *server)
{
    return server->bytes > BYTES_MAX;
}

/* The connection that has stalled longest, of the user who holds most. */
static struct connection *choose_victim(const struct server *server)
{
    struct user *heaviest = NULL;
    for (const struct map_entry *entry = server->users.head; entry; entry = map_next(entry)) {
        struct user *user = map_value(entry);
        if (!heaviest || user->bytes > heaviest->bytes)
            heaviest = user;
    }
    if (!heaviest)
        return NULL;
    struct connection *connection;
    TAILQ_FOREACH (connection, &heaviest->connections, link) {
        /* One snapshot may exceed the cap, and must still be readable. */
        if (connection->call.held_bytes > BYTES_MAX / 2 &&
            server->bytes - connection->call.held_bytes <= BYTES_MAX / 2)
            return NULL;
        if (connection->blocked || (connection->call.state == CALL_NONE && connection->bytes > 0))
            return connection;
    }
    TAILQ_FOREACH (connection, &heaviest->connections, link)
        if (connection->call.held_bytes > 0 || connection->bytes > BYTES_MAX / ROOT_CONNECTIONS_MAX)
            return connection;
    return NULL;
}

void server_trim(struct server *server)
{
    for (struct connection *victim; server_is_over_cap(server) && (victim = choose_victim(server));) {
        server->n_dropped++;
        connection_free(victim);
    }
}

static void on_trim(evutil_socket_t fd, short what, void *context)
{
    server_trim(context);
}

void server_release_user(struct server *server, struct user *user)
{
    if (user->n_connections == 0)
        free(map_remove(&server->users, &user->uid, sizeof user->uid));
}

static struct user *add_user(struct server *server, uid_t uid)
{
    AUTO(freep) struct user *user = calloc(1, sizeof *user);
    if (!user || map_put(&server->users, &uid, sizeof uid, user) < 0)
        return NULL;
    user->uid = uid;
    TAILQ_INIT(&user->connections);
    TAILQ_INIT(&user->waiting);
    return TAKE(user);
}

static bool has_room(const struct server *server, uid_t uid, unsigned open)
{
    return uid == 0 ? open < ROOT_CONNECTIONS_MAX
                    : open < server->max_guests / 4 && server->n_guests < server->max_guests;
}

static void admit(struct server *server, int accepted)
{
    AUTO(closep) int fd = accepted;
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return;
    struct user *user = map_get(&server->users, &peer.uid, sizeof peer.uid);
    if (!has_room(server, peer.uid, user ? user->n_connections : 0)) {
        AUTO(buffer_release) struct buffer reply = {0};
        reply_add_failure(&reply, -EUSERS, "perfd has too many connections: close some, and try again");
        if (!reply.failed)
            send(fd, reply.data, reply.size, MSG_NOSIGNAL);
        server->n_dropped++;
    } else if (user || (user = add_user(server, peer.uid))) {
        connection_new(server, user, take_fd(&fd), &peer);
    }
}

static void on_accept(evutil_socket_t listener, short what, void *context)
{
    struct server *server = context;
    for (unsigned i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && errno == EAGAIN) {
            server->accept_failing = false;
            return;
        }
        if (fd < 0) {
            /* The socket stays readable, so rest. Clients wait in its backlog. */
            if (!server->accept_failing)
                log_warning("cannot accept connections for now: %m");
            server->accept_failing = true;
            if (event_add(server->retry, &(struct timeval){.tv_usec = ACCEPT_RETRY_US}) == 0)
                event_del(server->accepting);
            return;
        }
        admit(server, fd);
    }
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    if (event_add(server->accepting, NULL) < 0)
        event_add(server->retry, &(struct timeval){.tv_usec = ACCEPT_RETRY_US});
}

int server_new(struct event_base *base, struct server **server)
{
    if (!(event_base_get_features(base) & EV_FEATURE_ET))
        return -EOPNOTSUPP;
    struct server *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct server){
        .base = base,
        .address = ADDRESS_NONE,
        .admin_group = (gid_t)-1,
        .retry = evtimer_new(base, on_retry, made),
        .trim = evtimer_new(base, on_trim, made),
        .turns = evtimer_new(base, turns_run, made),
        .waiting = TAILQ_HEAD_INITIALIZER(made->waiting),
    };
    int r = made->retry && made->trim && made->turns ? dispatch_start(made) : -ENOMEM;
    if (r < 0)
        server_free(made);
    else
        *server = made;
    return r;
}

void server_close(struct server *server)
{
    if (!server)
        return;
    if (server->accepting) {
        event_free(TAKE(server->accepting));
        event_del(server->retry);
    }
    while (server->users.head) {
        struct user *user = map_value(server->users.head);
        connection_free(TAILQ_FIRST(&user->connections));
    }
}

void server_free(struct server *server)
{
    if (!server)
        return;
    server_close(server);
    dispatch_stop(server);
    address_release(&server->address);
    struct event *events[] = {server->retry, server->trim, server->turns};
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        if (events[i])
            event_free(events[i]);
    buffer_release(&server->spare_output);
    free(server);
}

int server_claim(struct server *server, const char *path, struct reason *reason)
{
    return address_claim(&server->address, path, reason);
}

int server_adopt(struct server *server, int fd)
{
    server->address.fd = fd;
    return evutil_make_socket_nonblocking(fd) < 0 || evutil_make_socket_closeonexec(fd) < 0 ? negative_errno()
                                                                                            : 0;
}

int server_listen(struct server *server, struct reason *reason)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || listen(server->address.fd, SOMAXCONN) < 0)
        return reason_set(reason, negative_errno(), "cannot listen on the socket: %m");
    server->max_guests = (unsigned)MIN(files.rlim_cur / 2, GUEST_CONNECTIONS_MAX);
    server->accepting = event_new(server->base, server->address.fd, EV_READ | EV_PERSIST, on_accept, server);
    if (!server->accepting || event_add(server->accepting, NULL) < 0)
        return reason_set(reason, -ENOMEM, "cannot listen on the socket: %m");
    return 0;
}

void server_set_admin_group(struct server *server, gid_t group)
{
    server->admin_group = group;
}

unsigned server_connections(const struct server *server)
{
    return server->n_connections;
}

uint64_t server_dropped_connections(const struct server *server)
{
    return server->n_dropped;
}
