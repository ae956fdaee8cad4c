#include "lib/config/config.h"

#include <assert.h>

#include "lib/config/value.h"

#define HELP_COLUMNS 78

struct values {
    const struct config_section *section;
    char *fields;
    bool *assigned; /* by key */
};

struct config {
    size_t n_sections;
    struct values sections[];
};

static int values_init(struct values *values, const struct config_section *section, struct reason *reason)
{
    size_t n_keys = 0;
    while (section->keys[n_keys].name)
        n_keys++;
    values->fields = calloc(1, section->size + n_keys * sizeof(bool));
    if (!values->fields)
        return reason_set(reason, -ENOMEM, "%m");
    values->assigned = (bool *)(values->fields + section->size);
    values->section = section;

    for (const struct config_key *key = section->keys; key->name; key++) {
        int r = config_value_assign(key, values->fields + key->offset, key->initial ?: "", reason);
        if (r < 0)
            return reason_set(reason, r, "the default of [%s] %s: %s", section->name, key->name,
                              reason->text);
    }
    return 0;
}

int config_new(const struct config_section *const *sections, struct config **config, struct reason *reason)
{
    size_t count = 0;
    while (sections[count])
        count++;
    AUTO(config_freep) struct config *fresh = calloc(1, sizeof *fresh + count * sizeof(struct values));
    if (!fresh)
        return reason_set(reason, -ENOMEM, "%m");
    fresh->n_sections = count;
    for (size_t i = 0; i < count; i++) {
        int r = values_init(&fresh->sections[i], sections[i], reason);
        if (r < 0)
            return r;
    }
    *config = TAKE(fresh);
    return 0;
}

void config_free(struct config *config)
{
    for (size_t i = 0; config && i < config->n_sections && config->sections[i].fields; i++) {
        struct values *values = &config->sections[i];
        for (const struct config_key *key = values->section->keys; key->name; key++)
            config_value_clear(key, values->fields + key->offset);
        free(values->fields);
    }
    free(config);
}

const void *config_get(const struct config *config, const struct config_section *section)
{
    size_t i = 0;
    while (i < config->n_sections && config->sections[i].section != section)
        i++;
    assert(i < config->n_sections);
    return config->sections[i].fields;
}

static const struct config_key *find_key(const struct config_section *section, const char *name)
{
    for (const struct config_key *key = section->keys; key->name; key++)
        if (strcasecmp(key->name, name) == 0)
            return key;
    return NULL;
}

static int refuse_section(const struct config *config, const char *name, struct reason *reason)
{
    AUTO(buffer_release) struct buffer known = {0};
    for (size_t i = 0; i < config->n_sections; i++)
        buffer_printf(&known, " [%s]", config->sections[i].section->name);
    return reason_set(reason, -EINVAL, "there is no section [%.60s]; there are%s", name,
                      buffer_string(&known) ?: "");
}

/* `section` is NULL for a key above the first heading. */
static int refuse_key(const struct config *config, const struct config_section *section, const char *name,
                      struct reason *reason)
{
    AUTO(buffer_release) struct buffer list = {0};
    for (size_t i = 0; i < config->n_sections; i++)
        if (find_key(config->sections[i].section, name))
            buffer_printf(&list, "%s[%s]", list.size ? " or " : "", config->sections[i].section->name);
    if (list.size)
        return reason_set(reason, -EINVAL, "%s belongs under %s", name, buffer_string(&list) ?: "");
    if (!section)
        return reason_set(reason, -EINVAL, "\"%.60s\" is under no [Section] heading", name);
    for (const struct config_key *key = section->keys; key->name; key++)
        buffer_printf(&list, "%s%s", list.size ? ", " : "", key->name);
    return reason_set(reason, -EINVAL, "[%s] has no key \"%.60s\"; it has %s", section->name, name,
                      buffer_string(&list) ?: "");
}

int config_set(struct config *config, const char *section, const char *key, const char *value,
               struct reason *reason)
{
    if (!*section)
        return refuse_key(config, NULL, key, reason);
    struct values *values = config->sections, *end = values + config->n_sections;
    while (values < end && strcasecmp(values->section->name, section) != 0)
        values++;
    if (values == end)
        return refuse_section(config, section, reason);
    const struct config_key *found = find_key(values->section, key);
    if (!found)
        return refuse_key(config, values->section, key, reason);

    if (strcmp(value, "\"\"") == 0 || strcmp(value, "''") == 0)
        value = "";
    void *field = values->fields + found->offset;
    bool *assigned = &values->assigned[found - values->section->keys];
    if (!*assigned || !*value)
        config_value_clear(found, field);
    *assigned = *value || found->initial;
    int r = config_value_assign(found, field, value, reason);
    return r < 0 ? reason_set(reason, r, "%s: %s", found->name, reason->text) : 0;
}

static void write_help(const char *help, struct buffer *out)
{
    while (*help) {
        size_t size = strcspn(help, " ");
        for (size_t next; help[size] && (next = size + 1 + strcspn(help + size + 1, " ")) <= HELP_COLUMNS;)
            size = next;
        buffer_printf(out, "# %.*s\n", (int)size, help);
        help += size + strspn(help + size, " ");
    }
}

void config_dump(const struct config *config, struct buffer *out)
{
    for (size_t i = 0; i < config->n_sections; i++) {
        const struct values *values = &config->sections[i];
        const struct config_key *keys = values->section->keys;
        buffer_printf(out, "%s[%s]\n", i ? "\n" : "", values->section->name);
        for (size_t k = 0; keys[k].name; k++) {
            buffer_add_char(out, '\n');
            write_help(keys[k].help ?: "", out);
            if (values->assigned[k]) {
                buffer_printf(out, "%s=", keys[k].name);
                config_value_write(&keys[k], values->fields + keys[k].offset, out);
            } else {
                buffer_printf(out, "#%s=%s", keys[k].name, keys[k].initial ?: "");
            }
            buffer_add_char(out, '\n');
        }
    }
}
