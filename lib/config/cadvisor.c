#include "lib/config/cadvisor.h"

#include <inttypes.h>

#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/varlink/members.h"
#include "lib/varlink/message.h"

#define MAX_FILE_BYTES (1 << 20)
#define MAX_LIST_ITEMS 1024
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The "core" or the "uncore" object. */
struct part {
    bool uncore;
    struct json_object *events, *custom_events;
};

/* Go's decoder, and so cAdvisor, takes members in any letter case. */
static struct json_object *member(struct json_object *object, const char *name)
{
    if (!json_object_is_type(object, json_type_object))
        return NULL;
    json_object_object_foreach (object, key, value)
        if (strcasecmp(key, name) == 0)
            return value;
    return NULL;
}

static const char *string_of(struct json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static int add_custom(const char *name, struct json_object *custom, struct buffer *out, struct reason *reason)
{
    struct json_object *words = member(custom, "config"), *type = member(custom, "type");
    uint64_t config[3] = {0}, pmu = 0;
    if (list_length(words) < 1 || list_length(words) > ARRAY_SIZE(config))
        return reason_set(reason, -EINVAL, "\"config\" must be a list of one to three numbers");
    for (size_t i = 0; i < list_length(words); i++) {
        int r = units_parse_number(json_object_get_string(json_object_array_get_idx(words, i)) ?: "null",
                                   &config[i], reason);
        if (r < 0)
            return r;
    }
    if (type && units_parse_number(json_object_get_string(type), &pmu, reason) < 0)
        return -EINVAL;

    /* Without a type, "uncore_imc/reads" is on the PMUs that it names. */
    const char *slash = strchr(name, '/');
    if (slash && pmu == 0)
        buffer_printf(out, "%.*s/config=0x%" PRIx64 ",", (int)(slash - name), name, config[0]);
    else
        buffer_printf(out, "%" PRIu64 ":0x%" PRIx64 "/", pmu, config[0]);
    for (size_t i = 1; i < list_length(words); i++)
        buffer_printf(out, "config%zu=0x%" PRIx64 ",", i, config[i]);
    buffer_printf(out, "name='%s'/", name);
    return 0;
}

static int add_event(const struct part *part, struct json_object *event, struct buffer *out,
                     struct reason *reason)
{
    const char *name = string_of(event);
    if (!name || !*name || strpbrk(name, "{},'"))
        return reason_set(reason, -EINVAL, "%.100s is not an event's name",
                          json_object_to_json_string_ext(event, VARLINK_JSON_FLAGS));
    for (size_t i = 0; i < list_length(part->custom_events); i++) {
        struct json_object *custom = json_object_array_get_idx(part->custom_events, i);
        if (strcmp(string_of(member(custom, "name")) ?: "", name) != 0)
            continue;
        int r = add_custom(name, custom, out, reason);
        return r < 0 ? reason_set(reason, r, "the custom event \"%s\": %s", name, reason->text) : 0;
    }
    const char *slash = strchr(name, '/');
    buffer_printf(out, "%s%s", name, part->uncore && slash && slash == strrchr(name, '/') ? "/" : "");
    return 0;
}

static int add_group(const struct part *part, struct json_object *group, struct buffer *out,
                     struct reason *reason)
{
    for (size_t i = 0; i < list_length(group); i++) {
        buffer_add_char(out, i ? ',' : '{');
        int r = add_event(part, json_object_array_get_idx(group, i), out, reason);
        if (r < 0)
            return r;
    }
    buffer_add_char(out, '}');
    return 0;
}

static int add_part(struct json_object *root, const char *name, struct buffer *out, struct reason *reason)
{
    struct json_object *object = member(root, name);
    const struct part part = {strcmp(name, "uncore") == 0, member(object, "events"),
                              member(object, "custom_events")};
    if ((object && !json_object_is_type(object, json_type_object)) ||
        (part.events && !json_object_is_type(part.events, json_type_array)))
        return reason_set(reason, -EINVAL, "\"%s\" must be an object with a list of \"events\"", name);
    if (list_length(part.custom_events) > MAX_LIST_ITEMS)
        return reason_set(reason, -E2BIG, "there are over %d custom events", MAX_LIST_ITEMS);

    for (size_t i = 0; i < list_length(part.events); i++) {
        struct json_object *item = json_object_array_get_idx(part.events, i);
        if (out->size)
            buffer_add_char(out, ',');
        int r = list_length(item) ? add_group(&part, item, out, reason) : add_event(&part, item, out, reason);
        if (r < 0)
            return r;
    }
    return 0;
}

static int parse_json(const char *name, const char *text, size_t size, struct json_object **root,
                      struct reason *reason)
{
    struct json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return reason_set(reason, -ENOMEM, "%m");
    *root = json_tokener_parse_ex(tokener, text, (int)size);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener), line = 1;
    json_tokener_free(tokener);
    if (error == json_tokener_success && end == size)
        return 0;
    for (size_t i = 0; i < MIN(end, size); i++)
        line += text[i] == '\n';
    return reason_set(reason, -EINVAL, "%s:%zu: not JSON: %s", name, line,
                      error == json_tokener_continue  ? "it ends too soon"
                      : error == json_tokener_success ? "text follows the end"
                                                      : json_tokener_error_desc(error));
}

int cadvisor_parse_events(const char *name, const char *text, size_t size, char **events,
                          struct reason *reason)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (size < mark || memcmp(text, BYTE_ORDER_MARK, mark) != 0)
        mark = 0;
    AUTO(json_object_putp) struct json_object *root = NULL;
    int r = parse_json(name, text + mark, size - mark, &root, reason);
    if (r < 0)
        return r;

    AUTO(buffer_release) struct buffer list = {0};
    if ((r = add_part(root, "core", &list, reason)) < 0 || (r = add_part(root, "uncore", &list, reason)) < 0)
        return reason_set(reason, r, "%s: %s", name, reason->text);
    if (list.failed)
        return reason_set(reason, -ENOMEM, "%m");
    if (!list.size)
        return reason_set(reason, -EINVAL, "%s has no \"events\" under \"core\" or \"uncore\"", name);
    *events = buffer_take(&list);
    return 0;
}

int cadvisor_read_events(const char *path, char **events, struct reason *reason)
{
    AUTO(buffer_release) struct buffer text = {0};
    int r = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text);
    if (r < 0)
        return reason_set(reason, r, "cannot read %s: %m", path);
    return cadvisor_parse_events(path, text.data, text.size, events, reason);
}
