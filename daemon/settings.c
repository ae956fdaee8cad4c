#include "daemon/settings.h"

#include <grp.h>

#include "daemon/daemon.h"
#include "lib/base/units.h"
#include "lib/config/reader.h"

#define GROUP_ENTRY_BYTES (1 << 20)

static int find_group(const char *name, gid_t *id, struct reason *reason)
{
    uint64_t number;
    if (units_parse_number(name, &number, NULL) == 0 && number < (gid_t)-1) {
        *id = (gid_t)number;
        return 0;
    }
    AUTO(freep) char *room = malloc(GROUP_ENTRY_BYTES);
    struct group entry, *found = NULL;
    int error = room ? getgrnam_r(name, &entry, room, GROUP_ENTRY_BYTES, &found) : ENOMEM;
    if (error)
        return reason_set(reason, -error, "cannot look up the group \"%s\": %m", name);
    if (!found)
        return reason_set(reason, -ENOENT, "there is no group \"%s\"", name);
    *id = found->gr_gid;
    return 0;
}

static int check_group(const char *name, struct reason *reason)
{
    gid_t id;
    return find_group(name, &id, reason);
}

static const struct config_key keys[] = {
    {"StateDirectory", CONFIG_STRING, offsetof(struct daemon_settings, state_directory), "/var/lib/perfd",
     "Where the history is kept. Under systemd, another folder also needs ReadWritePaths= in the unit."},
    {"AdminGroup", CONFIG_STRING, offsetof(struct daemon_settings, admin_group), NULL,
     "A group, by name or number, whose members may do what root may: run jobs and profiles, pause and "
     "reload. That lets them see inside every process. They must also be in the group perfd, to connect.",
     .check = check_group},
    {0},
};

const struct config_section daemon_section = {"Daemon", sizeof(struct daemon_settings), keys};

static int new_config(struct config **config, struct reason *reason)
{
    size_t n_features = 0, count = 0;
    while (daemon_features[n_features])
        n_features++;
    AUTO(freep) const struct config_section **sections = calloc(n_features + 2, sizeof *sections);
    if (!sections)
        return reason_set(reason, -ENOMEM, "%m");
    sections[count++] = &daemon_section;
    for (size_t i = 0; i < n_features; i++)
        if (daemon_features[i]->settings)
            sections[count++] = daemon_features[i]->settings;
    return config_new(sections, config, reason);
}

static int apply_options(struct config *config, const struct settings_source *source, struct reason *reason)
{
    const struct {
        const char *option, *section, *key, *value;
    } options[] = {
        {"--state-dir", "Daemon", "StateDirectory", source->state_directory},
        {"--events", "Counting", "CadvisorFile", source->events ? "" : NULL},
        {"--events", "Counting", "Events", source->events ? "" : NULL},
        {"--events", "Counting", "Events", source->events},
        {"--listen", "Http", "Listen", source->listen},
    };
    for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
        if (!options[i].value)
            continue;
        int r = config_set(config, options[i].section, options[i].key, options[i].value, reason);
        if (r < 0)
            return reason_set(reason, r, "%s: %s", options[i].option, reason->text);
    }
    return 0;
}

int settings_load(const struct settings_source *source, struct config **config, gid_t *admin_group,
                  struct reason *reason)
{
    AUTO(config_freep) struct config *fresh = NULL;
    int r = new_config(&fresh, reason);
    if (r == 0)
        r = config_read_files(fresh, source->path ?: SETTINGS_DEFAULT_PATH, source->path, reason);
    if (r == 0)
        r = apply_options(fresh, source, reason);
    if (r < 0)
        return r;

    const struct daemon_settings *settings = config_get(fresh, &daemon_section);
    if (!settings->state_directory &&
        (r = config_set(fresh, "Daemon", keys[0].name, keys[0].initial, reason)) < 0)
        return r;
    gid_t group = (gid_t)-1;
    if (settings->admin_group && (r = find_group(settings->admin_group, &group, reason)) < 0)
        return r;
    *admin_group = group;
    *config = TAKE(fresh);
    return 0;
}
