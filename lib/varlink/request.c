#include "lib/varlink/request.h"

#include <string.h>

/* What json-c allocates for each, roughly. */
#define VALUE_BYTES 100
#define CONTAINER_BYTES 800

DEFINE_CLEANUP(struct json_tokener *, json_tokener_free)

/* Refuses what would grow to many times its size in json-c, and NULs, which would cut C strings short. */
static int measure(const char *text, size_t size, size_t *memory_bytes, struct reason *reason)
{
    size_t values = 0, containers = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"') {
            quoted = !quoted;
        } else if (!quoted) {
            if (text[i] == '\'')
                return reason_set(reason, -EBADMSG, "the request is not JSON: strings need double quotes");
            values += text[i] == ',';
            containers += text[i] == '{' || text[i] == '[';
        } else if (text[i] == '\\' && strncmp(text + ++i, "u0000", 5) == 0) {
            return reason_set(reason, -EBADMSG, "a string in the request holds a NUL");
        }
    }
    if (values >= REQUEST_VALUES_MAX || containers > REQUEST_CONTAINERS_MAX)
        return reason_set(reason, -EMSGSIZE, "the request has more than %d values, or %d objects and arrays",
                          REQUEST_VALUES_MAX, REQUEST_CONTAINERS_MAX);
    *memory_bytes = size + values * VALUE_BYTES + containers * CONTAINER_BYTES;
    return 0;
}

static int read_member(struct request *request, const char *name, struct json_object *value,
                       struct reason *reason)
{
    enum json_type wanted = json_type_boolean;
    if (strcmp(name, "method") == 0) {
        wanted = json_type_string;
        request->method = json_object_get_string(value);
    } else if (strcmp(name, "parameters") == 0) {
        wanted = json_type_object;
        request->parameters = value;
    } else if (strcmp(name, "more") == 0) {
        request->more = json_object_get_boolean(value);
    } else if (strcmp(name, "oneway") == 0) {
        request->oneway = json_object_get_boolean(value);
    } else if (strcmp(name, "upgrade") != 0) {
        return reason_set(reason, -EBADMSG, "the request has the unknown member \"%.100s\"", name);
    } else if (json_object_get_boolean(value)) {
        return reason_set(reason, -EOPNOTSUPP, "no method upgrades the connection");
    }
    if (value && !json_object_is_type(value, wanted))
        return reason_set(reason, -EBADMSG, "the request's \"%s\" must be of type %s", name,
                          json_type_to_name(wanted));
    return 0;
}

int request_parse(const char *text, size_t size, struct request *request, struct reason *reason)
{
    AUTO(request_release) struct request parsed = {0};
    int r = measure(text, size, &parsed.memory_bytes, reason);
    if (r < 0)
        return r;

    AUTO(json_tokener_freep) struct json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return reason_set(reason, -ENOMEM, "%m");
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    parsed.message = json_tokener_parse_ex(tokener, text, (int)size + 1);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    if (error != json_tokener_success)
        return reason_set(reason, -EBADMSG, "the request is not JSON: %s at byte %zu",
                          json_tokener_error_desc(error), json_tokener_get_parse_end(tokener));
    if (!json_object_is_type(parsed.message, json_type_object))
        return reason_set(reason, -EBADMSG, "the request is not a JSON object");

    json_object_object_foreach (parsed.message, name, value)
        if ((r = read_member(&parsed, name, value, reason)) < 0)
            return r;
    if (!parsed.method)
        return reason_set(reason, -EBADMSG, "the request names no method");
    if (!parsed.parameters) {
        parsed.parameters = json_object_new_object();
        if (!parsed.parameters ||
            json_object_object_add(parsed.message, "parameters", parsed.parameters) < 0) {
            json_object_put(parsed.parameters);
            return reason_set(reason, -ENOMEM, "%m");
        }
    }
    parsed.more &= !parsed.oneway;
    *request = parsed;
    parsed.message = NULL;
    return 0;
}

void request_release(struct request *request)
{
    json_object_put(request->message);
    *request = (struct request){0};
}
