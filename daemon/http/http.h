/* The HTTP server. It listens only if [Http] Listen is set, but paths can always be added. For the loop's
 * thread. */
#pragma once

#include "lib/base/buffer.h"

struct http;

/* A GET or HEAD request. It lives until it is answered, even if the client leaves. */
struct http_request;

/* Answers now or later, exactly once, and at the latest in its feature's `stop`. */
typedef void http_handler_fn(struct http_request *request, void *context);

/* For the `start` of features that come after http_feature. `path` is not copied, and lasts for the daemon's
 * life. */
int http_add_path(struct http *http, const char *path, http_handler_fn *handle, void *context);

bool http_is_listening(const struct http *http);

/* A decoded parameter of the query, or NULL. */
const char *http_query(const struct http_request *request, const char *name);

/* Takes over the body and leaves the buffer empty. Text types are compressed off the loop if the client
 * agrees. */
void http_reply(struct http_request *request, const char *content_type, struct buffer *body);

/* A status such as 400, with a line of plain text. */
void http_fail(struct http_request *request, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
