#include "daemon/http/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <json-c/json.h>
#include <netdb.h>
#include <stdarg.h>

#include "daemon/daemon.h"
#include "daemon/http/address.h"
#include "daemon/workers.h"
#include "lib/base/gzip.h"
#include "lib/config/config.h"

#define PATHS_MAX 8
#define CONNECTIONS_MAX 64
#define HEADERS_MAX 16384
#define HELD_BYTES_MAX (128 << 20)
#define ACCEPT_PAUSE_US 100000
#define IDLE_S 120 /* above usual scrape intervals, so that connections are reused */

struct settings {
    char *listen;
};

struct path {
    const char *path;
    http_handler_fn *handle;
    void *context;
};

/* libevent neither limits connections nor tells of one before its first request, so a reference is kept. */
struct connection {
    struct bufferevent *stream;
    uint64_t used; /* the value of `ticks` then */
};

struct http {
    struct daemon *daemon;
    char *listen;
    struct evhttp *server;
    struct evhttp_bound_socket *socket;
    struct path paths[PATHS_MAX];
    size_t n_paths;
    struct connection connections[CONNECTIONS_MAX];
    uint64_t ticks, requests, dropped;
    size_t pending, packing_bytes;
};

struct http_request {
    struct http *http;
    struct evhttp_request *wire;
    struct evkeyvalq query;
    struct buffer body, packed;
    struct work work;
};

int http_add_path(struct http *http, const char *path, http_handler_fn *handle, void *context)
{
    if (http->n_paths == PATHS_MAX)
        return -ENOSPC;
    http->paths[http->n_paths++] = (struct path){path, handle, context};
    return 0;
}

bool http_is_listening(const struct http *http)
{
    return http->socket;
}

const char *http_query(const struct http_request *request, const char *name)
{
    return evhttp_find_header(&request->query, name);
}

static void add_header(struct http_request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request->wire), name, value);
}

static void finish(struct http_request *request, int status)
{
    /* libevent 2.1 would send the body even in answer to HEAD. */
    if (evhttp_request_get_command(request->wire) == EVHTTP_REQ_HEAD)
        evbuffer_drain(evhttp_request_get_output_buffer(request->wire), SIZE_MAX);
    evhttp_send_reply(request->wire, status, NULL, NULL);
    evhttp_clear_headers(&request->query);
    buffer_release(&request->body);
    buffer_release(&request->packed);
    request->http->pending--;
    free(request);
}

void http_fail(struct http_request *request, int status, const char *format, ...)
{
    struct evbuffer *body = evhttp_request_get_output_buffer(request->wire);
    va_list arguments;
    va_start(arguments, format);
    evbuffer_add_vprintf(body, format, arguments);
    va_end(arguments);
    evbuffer_add(body, "\n", 1);
    evhttp_remove_header(evhttp_request_get_output_headers(request->wire), "Content-Type");
    add_header(request, "Content-Type", "text/plain; charset=utf-8");
    finish(request, status);
}

static void release_body(const void *data, size_t size, void *context)
{
    free((void *)data);
}

static void send_body(struct http_request *request, struct buffer *body)
{
    struct evbuffer *output = evhttp_request_get_output_buffer(request->wire);
    if (body->failed ||
        (body->size > 0 && evbuffer_add_reference(output, body->data, body->size, release_body, NULL) < 0)) {
        http_fail(request, HTTP_INTERNAL, "out of memory");
        return;
    }
    if (body == &request->packed)
        add_header(request, "Content-Encoding", "gzip");
    if (body->size > 0)
        *body = (struct buffer){0};
    finish(request, HTTP_OK);
}

static void pack(void *context)
{
    struct http_request *request = context;
    z_stream stream = {0};
    request->packed.failed = gzip_begin(&stream) < 0;
    if (!request->packed.failed)
        gzip_add(&stream, &request->body, true, &request->packed);
    deflateEnd(&stream);
}

static void send_packed(void *context)
{
    struct http_request *request = context;
    request->http->packing_bytes -= request->body.size;
    send_body(request, &request->packed);
}

static bool accepts_gzip(struct http_request *request)
{
    const char *codings =
        evhttp_find_header(evhttp_request_get_input_headers(request->wire), "Accept-Encoding");
    const char *rest = codings ? strcasestr(codings, "gzip") : NULL;
    const char *weight = rest ? memmem(rest, strcspn(rest, ","), "q=", 2) : NULL;
    return rest && (!weight || strtod(weight + 2, NULL) > 0);
}

static size_t held_bytes(const struct http *http)
{
    size_t bytes = http->packing_bytes;
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (http->connections[i].stream)
            bytes += evbuffer_get_length(bufferevent_get_output(http->connections[i].stream));
    return bytes;
}

/* Checked before a reply is made and after, since many may be asked for at once. */
static bool refuse_if_full(struct http_request *request)
{
    struct http *http = request->http;
    if (held_bytes(http) <= HELD_BYTES_MAX && http->pending <= CONNECTIONS_MAX)
        return false;
    http->dropped++;
    http_fail(request, HTTP_SERVUNAVAIL, "too many replies are waiting for their readers");
    return true;
}

void http_reply(struct http_request *request, const char *content_type, struct buffer *body)
{
    request->body = *body;
    *body = (struct buffer){0};
    if (refuse_if_full(request))
        return;
    add_header(request, "Content-Type", content_type);
    add_header(request, "Vary", "Accept-Encoding");
    if (request->body.failed || strncmp(content_type, "text/", strlen("text/")) != 0 ||
        !accepts_gzip(request)) {
        send_body(request, &request->body);
        return;
    }
    request->http->packing_bytes += request->body.size;
    request->work = (struct work){pack, send_packed, request};
    workers_submit(request->http->daemon->workers, &request->work);
}

static struct connection *find_connection(struct http *http, struct evhttp_connection *wire)
{
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (http->connections[i].stream == evhttp_connection_get_bufferevent(wire))
            return &http->connections[i];
    return NULL;
}

static void forget(struct connection *connection)
{
    if (connection && connection->stream)
        bufferevent_decref(TAKE(connection->stream));
}

static void on_close(struct evhttp_connection *wire, void *context)
{
    /* Else libevent takes the fd out of the loop only after closing it, when a worker may have its number. */
    bufferevent_disable(evhttp_connection_get_bufferevent(wire), EV_READ | EV_WRITE);
    forget(find_connection(context, wire));
}

static bool is_open(const struct connection *connection)
{
    bufferevent_event_cb on_event = NULL;
    if (connection->stream)
        bufferevent_getcb(connection->stream, NULL, NULL, &on_event, NULL);
    return on_event;
}

/* Past the limit the connection that was quiet longest goes, so that idle ones cannot keep a scraper out. */
static struct bufferevent *on_connect(struct event_base *base, void *context)
{
    struct http *http = context;
    struct connection *chosen = http->connections;
    for (struct connection *next = chosen; next < http->connections + CONNECTIONS_MAX && is_open(chosen);
         next++)
        if (!is_open(next) || next->used < chosen->used)
            chosen = next;
    if (is_open(chosen)) {
        http->dropped++;
        bufferevent_trigger_event(chosen->stream, BEV_EVENT_ERROR, 0);
    }
    forget(chosen);
    *chosen = (struct connection){bufferevent_socket_new(base, -1, 0), ++http->ticks};
    if (chosen->stream) {
        bufferevent_incref(chosen->stream);
        bufferevent_setwatermark(chosen->stream, EV_READ, 0, 2 * HEADERS_MAX);
        bufferevent_set_max_single_write(chosen->stream, 1 << 20);
    }
    return chosen->stream;
}

static void list_paths(struct http_request *request, int status)
{
    AUTO(buffer_release) struct buffer text = {0};
    for (size_t i = 0; i < request->http->n_paths; i++)
        buffer_printf(&text, "\n%s", request->http->paths[i].path);
    http_fail(request, status, "perfd serves:%s", buffer_string(&text) ?: "");
}

static void dispatch(struct http_request *request)
{
    struct http *http = request->http;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request->wire);
    const char *name = evhttp_uri_get_path(uri) ?: "", *query = evhttp_uri_get_query(uri);
    const struct path *path = http->paths;
    while (path < http->paths + http->n_paths && strcmp(path->path, name) != 0)
        path++;

    if (!(evhttp_request_get_command(request->wire) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
        add_header(request, "Allow", "GET, HEAD");
        http_fail(request, HTTP_BADMETHOD, "only GET and HEAD are served");
    } else if (path == http->paths + http->n_paths)
        list_paths(request, strcmp(name, "/") == 0 ? HTTP_OK : HTTP_NOTFOUND);
    else if (query && evhttp_parse_query_str(query, &request->query) < 0)
        http_fail(request, HTTP_BADREQUEST, "the query is not of the form name=value&name=value");
    else if (!refuse_if_full(request))
        path->handle(request, path->context);
}

static void on_request(struct evhttp_request *wire, void *context)
{
    struct http *http = context;
    struct connection *connection = find_connection(http, evhttp_request_get_connection(wire));
    if (connection)
        connection->used = ++http->ticks;
    evhttp_connection_set_closecb(evhttp_request_get_connection(wire), on_close, http);
    struct http_request *request = calloc(1, sizeof *request);
    if (!request) {
        evhttp_send_error(wire, HTTP_INTERNAL, NULL);
        return;
    }
    request->http = http;
    request->wire = wire;
    TAILQ_INIT(&request->query);
    http->requests++;
    http->pending++;
    add_header(request, "X-Content-Type-Options", "nosniff");
    dispatch(request);
}

static int check_listen(const char *value, struct reason *reason)
{
    return http_address_parse(value, &(union http_address){0}, reason);
}

static const struct config_section section = {
    "Http",
    sizeof(struct settings),
    (const struct config_key[]){
        {"Listen", CONFIG_STRING, offsetof(struct settings, listen), NULL,
         "Where to serve /metrics, such as 127.0.0.1:9770, or :9770 for every address. Empty opens no port. "
         "There is no authentication or TLS: whoever reaches the port sees the names and counts of cgroups.",
         .check = check_listen},
        {0},
    },
};

static int make_server(struct http *http)
{
    http->server = evhttp_new(http->daemon->base);
    if (!http->server)
        return -ENOMEM;
    evhttp_set_gencb(http->server, on_request, http);
    evhttp_set_bevcb(http->server, on_connect, http);
    evhttp_set_timeout(http->server, IDLE_S);
    evhttp_set_max_headers_size(http->server, HEADERS_MAX);
    evhttp_set_max_body_size(http->server, HEADERS_MAX);
    return 0;
}

static void enable_listener(struct evhttp_bound_socket *socket, void *context)
{
    evconnlistener_enable(evhttp_bound_socket_get_listener(socket));
}

static void resume_accepting(evutil_socket_t fd, short what, void *server)
{
    evhttp_foreach_bound_socket(server, enable_listener, NULL);
}

/* With no fd to spare, the connection stays in the queue and the loop would spin on it. */
static void pause_accepting(struct evconnlistener *listener, void *server)
{
    if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, server,
                        &(struct timeval){.tv_usec = ACCEPT_PAUSE_US}) == 0)
        evconnlistener_disable(listener);
}

static int open_port(struct http *http, const char *address, struct reason *reason)
{
    AUTO(closep) int fd = http_address_listen(address, reason);
    if (fd < 0)
        return fd;
    AUTO(freep) char *copy = strdup(address);
    if (!copy || (!http->server && make_server(http) < 0) ||
        !(http->socket = evhttp_accept_socket_with_handle(http->server, fd)))
        return reason_set(reason, -ENOMEM, "cannot listen on %s: %m", address);
    take_fd(&fd);
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(http->socket), pause_accepting);
    http->listen = TAKE(copy);
    return 0;
}

static int http_reload(struct daemon *daemon, struct reason *reason)
{
    struct http *http = daemon->http;
    const char *wanted = ((const struct settings *)config_get(daemon->config, &section))->listen;
    if (strcmp(wanted ?: "", http->listen ?: "") == 0)
        return 0;
    /* The old port closes first, since the new address may overlap it. */
    AUTO(freep) char *former = TAKE(http->listen);
    if (http->socket)
        evhttp_del_accept_socket(http->server, TAKE(http->socket));
    int r = wanted ? open_port(http, wanted, reason) : 0;
    if (r < 0 && former)
        open_port(http, former, NULL);
    for (size_t i = 0; r >= 0 && i < CONNECTIONS_MAX; i++)
        if (is_open(&http->connections[i]))
            bufferevent_trigger_event(http->connections[i].stream, BEV_EVENT_ERROR, 0);
    return r;
}

static int http_start(struct daemon *daemon, struct reason *reason)
{
    daemon->http = calloc(1, sizeof *daemon->http);
    if (!daemon->http)
        return -ENOMEM;
    daemon->http->daemon = daemon;
    return http_reload(daemon, reason);
}

static void http_status(struct daemon *daemon, struct json_object *features)
{
    const struct http *http = daemon->http;
    union http_address address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV], text[sizeof host + sizeof port + sizeof "[]:"];
    if (!http->socket || getsockname(evhttp_bound_socket_get_fd(http->socket), &address.any, &size) < 0 ||
        getnameinfo(&address.any, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return;
    snprintf(text, sizeof text, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
    struct json_object *status = json_object_new_object();
    if (!status)
        return;
    json_object_object_add(status, "listen", json_object_new_string(text));
    json_object_object_add(status, "requests", json_object_new_uint64(http->requests));
    json_object_object_add(status, "dropped", json_object_new_uint64(http->dropped));
    json_object_object_add(features, "http", status);
}

static void http_stop(struct daemon *daemon)
{
    struct http *http = TAKE(daemon->http);
    if (!http)
        return;
    if (http->server) {
        workers_drain(daemon->workers);
        evhttp_free(http->server);
    }
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        forget(&http->connections[i]);
    free(http->listen);
    free(http);
}

const struct feature http_feature = {&section, http_start, http_reload, http_status, http_stop};
