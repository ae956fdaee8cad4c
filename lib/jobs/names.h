/* Names are bytes, and travel in requests and replies as JSON strings: see lib/base/text.h. */
#pragma once

#include <json-c/json.h>

/* Both return NULL if out of memory. */
struct json_object *name_to_json(const char *bytes);
char *name_from_json(struct json_object *string);
