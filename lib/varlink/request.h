/* One Varlink request, parsed within limits. */
#pragma once

#include "lib/varlink/message.h"

#define REQUEST_VALUES_MAX 32768
#define REQUEST_CONTAINERS_MAX 2048

struct request {
    struct json_object *message; /* owns the rest */
    const char *method;
    struct json_object *parameters; /* always an object */
    bool more, oneway;
    size_t memory_bytes; /* an estimate */
};

/* `text` has a NUL after `size` bytes, and none before. No string of the result holds a NUL. */
int request_parse(const char *text, size_t size, struct request *request, struct reason *reason);
void request_release(struct request *request);
