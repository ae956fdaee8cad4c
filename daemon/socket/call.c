/* What a handler can do with its call. */

#include <assert.h>
#include <stdarg.h>

#include "daemon/socket/internal.h"
#include "lib/base/text.h"

const struct ucred *call_peer(const struct call *call)
{
    return &call->connection->peer;
}

bool call_is_admin(const struct call *call)
{
    return connection_is_admin(call->connection);
}

bool call_wants_more(const struct call *call)
{
    return call->request.more;
}

int call_take_fd(struct call *call, unsigned index)
{
    return index < call->fds.count && call->fds.fds[index] >= 0 ? take_fd(&call->fds.fds[index]) : -EBADF;
}

void call_set_hooks(struct call *call, const struct call_hooks *hooks)
{
    call->hooks = *hooks;
}

void call_set_held_bytes(struct call *call, size_t bytes)
{
    call->held_bytes = bytes;
    connection_account(call->connection);
}

struct buffer *call_output(struct call *call)
{
    return &call->connection->output;
}

/* A reply that was begun is taken back. If some of it has left, only closing can tell the client. */
static struct buffer *begin_message(struct call *call, enum reply_kind kind)
{
    struct connection *connection = call->connection;
    assert(call->state == CALL_OPEN);
    if (call->replying && call->reply_start >= connection->output_base + connection->output_sent) {
        connection->output.size = call->reply_start - connection->output_base;
        connection->output.failed = false;
    } else if (call->replying) {
        connection->broken |= !call->request.oneway;
    }
    if (!connection->output.data) {
        connection->output = connection->server->spare_output;
        connection->server->spare_output = (struct buffer){0};
    }
    call->replying = true;
    call->kind = kind;
    call->reply_start = connection->output_base + connection->output.size;
    return &connection->output;
}

static void end_message(struct call *call)
{
    call->replying = false;
    if (call->kind == REPLY_LAST) {
        call->state = CALL_ENDED;
        call->held_bytes = 0;
        connection_wake(call->connection);
    }
    connection_send(call->connection);
}

struct buffer *call_begin_reply(struct call *call, enum reply_kind kind)
{
    assert(kind == REPLY_LAST || call_wants_more(call));
    struct buffer *out = begin_message(call, kind);
    buffer_add_text(out, kind == REPLY_LAST ? VARLINK_LAST : VARLINK_CONTINUES);
    return out;
}

void call_end_reply(struct call *call)
{
    buffer_add(call_output(call), "}", sizeof "}");
    end_message(call);
}

bool call_flush(struct call *call)
{
    call->wants_room = !connection_send(call->connection);
    return !call->wants_room;
}

void call_await_turn(struct call *call)
{
    call->wants_room = call->connection->may_write = true;
    turns_queue(call->connection);
}

static void add_parameters(struct buffer *out, struct json_object *parameters)
{
    size_t size = 2;
    const char *text =
        parameters ? json_object_to_json_string_length(parameters, VARLINK_JSON_FLAGS, &size) : "{}";
    if (text)
        buffer_add(out, text, size);
    else
        out->failed = true;
    json_object_put(parameters);
}

void call_reply(struct call *call, enum reply_kind kind, struct json_object *parameters)
{
    add_parameters(call_begin_reply(call, kind), parameters);
    call_end_reply(call);
}

void call_error(struct call *call, const char *error, struct json_object *parameters)
{
    struct buffer *out = begin_message(call, REPLY_LAST);
    buffer_printf(out, "{\"error\":\"%s\",\"parameters\":", error);
    add_parameters(out, parameters);
    call_end_reply(call);
}

void call_service_error(struct call *call, const char *error, const char *member, const char *value)
{
    struct buffer *out = begin_message(call, REPLY_LAST);
    buffer_printf(out, "{\"error\":\"org.varlink.service.%s\",\"parameters\":{\"%s\":", error, member);
    text_add_json_bytes(out, value, strlen(value));
    buffer_add_char(out, '}');
    call_end_reply(call);
}

void reply_add_failure(struct buffer *out, int error, const char *message)
{
    buffer_printf(out,
                  "{\"error\":\"io.perfd.Failed\",\"parameters\":{\"errno\":%d,\"message\":", abs(error));
    text_add_json_bytes(out, message, strlen(message));
    buffer_add(out, "}}", sizeof "}}");
}

void call_fail(struct call *call, int error, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    errno = abs(error);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    reply_add_failure(begin_message(call, REPLY_LAST), error, message);
    end_message(call);
}
