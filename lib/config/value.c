#include "lib/config/value.h"

#include "lib/base/clock.h"
#include "lib/base/units.h"

#define SEPARATORS " \t,"
#define MAX_ITEMS 4096
#define MAX_JOINED_BYTES 65536

static int parse_boolean(const char *text, bool *value, struct reason *reason)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return 0;
        }
    return reason_set(reason, -EINVAL, "\"%s\" is neither yes nor no", text);
}

/* Exact, in the largest unit that divides it. */
static struct readable write_quantity(enum config_type type, uint64_t value)
{
    static const struct {
        enum config_type type;
        uint64_t factor;
        const char *name;
    } units[] = {
        {CONFIG_SIZE, 1 << 30, "G"},
        {CONFIG_SIZE, 1 << 20, "M"},
        {CONFIG_SIZE, 1 << 10, "K"},
        {CONFIG_DURATION, 86400 * NS_PER_S, "d"},
        {CONFIG_DURATION, 3600 * NS_PER_S, "h"},
        {CONFIG_DURATION, 60 * NS_PER_S, "min"},
        {CONFIG_DURATION, NS_PER_S, "s"},
        {CONFIG_DURATION, NS_PER_MS, "ms"},
        {CONFIG_DURATION, 1, "ns"},
    };
    struct readable readable = {0};
    for (size_t i = 0; value && i < ARRAY_SIZE(units); i++)
        if (units[i].type == type && value % units[i].factor == 0) {
            stpcpy(decimal_write(readable.text, value / units[i].factor), units[i].name);
            return readable;
        }
    decimal_write(readable.text, value);
    return readable;
}

static int assign_quantity(const struct config_key *key, uint64_t *field, const char *text,
                           struct reason *reason)
{
    uint64_t value;
    int r = key->type == CONFIG_SIZE       ? units_parse_size(text, &value, reason)
            : key->type == CONFIG_DURATION ? units_parse_duration(text, &value, reason)
                                           : units_parse_number(text, &value, reason);
    if (r < 0)
        return r;
    if (value < key->min)
        return reason_set(reason, -ERANGE, "%s is below the minimum of %s", text,
                          write_quantity(key->type, key->min).text);
    if (key->max && value > key->max)
        return reason_set(reason, -ERANGE, "%s is above the maximum of %s", text,
                          write_quantity(key->type, key->max).text);
    *field = value;
    return 0;
}

static int check(const struct config_key *key, const char *text, struct reason *reason)
{
    return key->check && *text ? key->check(text, reason) : 0;
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

/* `text` begins with a quotation mark. Returns the size of what it encloses. */
static ssize_t quoted_size(const char *text, struct reason *reason)
{
    const char *end = strchr(text + 1, *text);
    return end ? end - text - 1 : reason_set(reason, -EINVAL, "a quotation mark is not closed");
}

static int assign_string(const struct config_key *key, char **field, const char *text, struct reason *reason)
{
    AUTO(buffer_release) struct buffer value = {0};
    if (key->type == CONFIG_JOINED && *field)
        buffer_printf(&value, "%s%s", *field, *text ? "," : "");
    buffer_add_text(&value, text);
    if (value.failed)
        return reason_set(reason, -ENOMEM, "%m");
    if (value.size > MAX_JOINED_BYTES)
        return reason_set(reason, -E2BIG, "its lines add up to over %d bytes", MAX_JOINED_BYTES);
    free(*field);
    *field = value.size ? buffer_take(&value) : NULL;
    return 0;
}

static int assign_list(const struct config_key *key, char ***field, const char *text, struct reason *reason)
{
    if (!*field && !(*field = calloc(1, sizeof **field)))
        return reason_set(reason, -ENOMEM, "%m");
    size_t count = 0;
    while ((*field)[count])
        count++;
    size_t capacity = count + 1;

    while (*(text += strspn(text, SEPARATORS))) {
        bool quoted = is_quote(*text);
        ssize_t size = quoted ? quoted_size(text, reason) : (ssize_t)strcspn(text, SEPARATORS);
        if (size < 0)
            return (int)size;
        text += quoted;
        if (size == 0 || count == MAX_ITEMS)
            return reason_set(reason, -EINVAL, "a list holds up to %d items, none of them empty", MAX_ITEMS);
        AUTO(freep) char *item = strndup(text, size);
        if (!item || array_reserve(field, &capacity, count + 2, sizeof **field) < 0)
            return reason_set(reason, -ENOMEM, "%m");
        int r = check(key, item, reason);
        if (r < 0)
            return r;
        (*field)[count++] = TAKE(item);
        (*field)[count] = NULL;
        text += size + quoted;
    }
    return 0;
}

static int assign_single(const struct config_key *key, void *field, const char *text, struct reason *reason)
{
    int r = check(key, text, reason);
    if (r < 0)
        return r;
    if (key->type == CONFIG_STRING || key->type == CONFIG_JOINED)
        return assign_string(key, field, text, reason);
    if (!*text && !(text = key->initial)) {
        config_value_clear(key, field);
        return 0;
    }
    return key->type == CONFIG_BOOLEAN ? parse_boolean(text, field, reason)
                                       : assign_quantity(key, field, text, reason);
}

int config_value_assign(const struct config_key *key, void *field, const char *text, struct reason *reason)
{
    if (key->type == CONFIG_LIST)
        return assign_list(key, field, text, reason);
    if (!is_quote(*text))
        return assign_single(key, field, text, reason);

    ssize_t size = quoted_size(text, reason);
    if (size < 0)
        return (int)size;
    if (text[size + 2])
        return reason_set(reason, -EINVAL, "text follows the closing quotation mark");
    AUTO(freep) char *bare = strndup(text + 1, size);
    return bare ? assign_single(key, field, bare, reason) : reason_set(reason, -ENOMEM, "%m");
}

void config_value_clear(const struct config_key *key, void *field)
{
    switch (key->type) {
    case CONFIG_BOOLEAN:
        *(bool *)field = false;
        break;
    case CONFIG_LIST:
        for (char **item = *(char ***)field; item && *item; item++)
            free(*item);
        free(TAKE(*(char ***)field));
        break;
    case CONFIG_STRING:
    case CONFIG_JOINED:
        free(TAKE(*(char **)field));
        break;
    default:
        *(uint64_t *)field = 0;
    }
}

void config_value_write(const struct config_key *key, const void *field, struct buffer *out)
{
    switch (key->type) {
    case CONFIG_BOOLEAN:
        buffer_add_text(out, *(const bool *)field ? "yes" : "no");
        break;
    case CONFIG_LIST:
        for (char *const *first = *(char **const *)field, *const *item = first; *item; item++) {
            bool plain = !strpbrk(*item, SEPARATORS) && !strchr("#;\"'", **item);
            const char *quote = plain ? "" : strchr(*item, '"') ? "'" : "\"";
            buffer_printf(out, "%s%s%s%s", item == first ? "" : " ", quote, *item, quote);
        }
        break;
    case CONFIG_STRING:
    case CONFIG_JOINED:
        buffer_add_text(out, *(char *const *)field ?: "");
        break;
    default:
        buffer_add_text(out, write_quantity(key->type, *(const uint64_t *)field).text);
    }
}
