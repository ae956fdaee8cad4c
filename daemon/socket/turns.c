/* Users take turns, and each user's connections do: however many one has, another waits for one of them. */

#include "daemon/socket/internal.h"
#include "lib/base/clock.h"

/* After this long the loop polls again, and does its other work. */
#define ROUND_NS NS_PER_MS

void turns_queue(struct connection *connection)
{
    struct server *server = connection->server;
    struct user *user = connection->user;
    if (connection->waiting)
        return;
    connection->waiting = true;
    if (TAILQ_EMPTY(&user->waiting))
        TAILQ_INSERT_TAIL(&server->waiting, user, waiting_link);
    TAILQ_INSERT_TAIL(&user->waiting, connection, waiting_link);
    if (!server->turns_due)
        event_active(server->turns, EV_TIMEOUT, 0);
    server->turns_due = true;
}

/* Its user goes to the back. */
void turns_cancel(struct connection *connection)
{
    struct user *user = connection->user;
    if (!connection->waiting)
        return;
    connection->waiting = false;
    TAILQ_REMOVE(&user->waiting, connection, waiting_link);
    TAILQ_REMOVE(&connection->server->waiting, user, waiting_link);
    if (!TAILQ_EMPTY(&user->waiting))
        TAILQ_INSERT_TAIL(&connection->server->waiting, user, waiting_link);
}

void turns_run(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + ROUND_NS;
    while (!TAILQ_EMPTY(&server->waiting) && clock_ns(CLOCK_MONOTONIC) < end_ns) {
        struct connection *connection = TAILQ_FIRST(&TAILQ_FIRST(&server->waiting)->waiting);
        turns_cancel(connection);
        connection_take_turn(connection);
    }
    /* A timer lets the loop poll first, as event_active() would not. */
    server->turns_due = !TAILQ_EMPTY(&server->waiting);
    if (server->turns_due && event_add(server->turns, &(struct timeval){0}) < 0)
        event_active(server->turns, EV_TIMEOUT, 0);
}
