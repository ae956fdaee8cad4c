#include "cli/filter.h"

#include "lib/base/basics.h"
#include "lib/base/text.h"

#define FIRST_KEY 0x7100

static const char *const lists[] = {"units", "containers", "pods", "namespaces"};

static const struct argp_option options[] = {
    {"unit", FIRST_KEY, "GLOB", 0, "Only these systemd units or slices"},
    {"container", FIRST_KEY + 1, "GLOB", 0, "Only these containers, by name or id"},
    {"pod", FIRST_KEY + 2, "GLOB", 0, "Only these pods, by name or UID"},
    {"namespace", FIRST_KEY + 3, "GLOB", 0, "Only these Kubernetes namespaces"},
    {0},
};

error_t filter_add(struct json_object *parameters, const char *list, const char *pattern)
{
    /* A name may be typed as its bytes, or pasted with the escapes that perfd shows. */
    AUTO(buffer_release) struct buffer bytes = {0};
    AUTO(buffer_release) struct buffer text = {0};
    text_to_bytes(&bytes, pattern);
    if (!buffer_string(&bytes))
        return ENOMEM;
    text_from_bytes(&text, bytes.data, bytes.size);

    struct json_object *patterns = json_object_object_get(parameters, list);
    if (!patterns && (patterns = json_object_new_array()) &&
        json_object_object_add(parameters, list, patterns) < 0)
        return ENOMEM;
    struct json_object *item = patterns && buffer_string(&text) ? json_object_new_string(text.data) : NULL;
    return item && json_object_array_add(patterns, item) == 0 ? 0 : ENOMEM;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    if (key < FIRST_KEY || key >= FIRST_KEY + (int)ARRAY_SIZE(lists))
        return ARGP_ERR_UNKNOWN;
    return filter_add(state->input, lists[key - FIRST_KEY], argument);
}

const struct argp filter_argp = {options, parse_option};
