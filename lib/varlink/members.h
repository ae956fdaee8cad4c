/* Typed members of JSON objects. An absent member, or one of a NULL object, is NULL, false or 0. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

static inline const char *member_string(struct json_object *object, const char *name)
{
    return json_object_get_string(json_object_object_get(object, name));
}

/* The same, with "" for NULL. */
static inline const char *member_text(struct json_object *object, const char *name)
{
    return member_string(object, name) ?: "";
}

static inline bool member_flag(struct json_object *object, const char *name)
{
    return json_object_get_boolean(json_object_object_get(object, name));
}

static inline int member_int(struct json_object *object, const char *name)
{
    return json_object_get_int(json_object_object_get(object, name));
}

static inline int64_t member_int64(struct json_object *object, const char *name)
{
    return json_object_get_int64(json_object_object_get(object, name));
}

/* 0 if it is negative. */
static inline uint64_t member_uint64(struct json_object *object, const char *name)
{
    return json_object_get_uint64(json_object_object_get(object, name));
}

static inline double member_double(struct json_object *object, const char *name)
{
    return json_object_get_double(json_object_object_get(object, name));
}

/* 0 for anything but an array, where json_object_array_length() would abort. */
static inline size_t list_length(struct json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}
