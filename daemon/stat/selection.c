#include "daemon/stat/selection.h"

#include <string.h>

#include "daemon/jobs/cgroup.h"
#include "lib/base/basics.h"
#include "lib/jobs/names.h"
#include "lib/varlink/members.h"

#define PATTERNS_MAX 256

static int find_path(struct selected *selected, const char *mount, const struct snapshot *snapshot,
                     struct reason *reason)
{
    const char *name = selected->name;
    if (strncmp(name, mount, strlen(mount)) == 0 && strchr("/", name[strlen(mount)]))
        name += strlen(mount);
    struct job_cgroup cgroup = {.fd = -1, .path = strdup(name)};
    int r = cgroup.path ? job_cgroup_resolve(&cgroup, mount, snapshot, reason)
                        : reason_set(reason, -ENOMEM, "%m");
    bool removed = cgroup.fd >= 0 && job_cgroup_is_removed(&cgroup);
    closep(&cgroup.fd);
    selected->path = cgroup.path;
    if (r != -ENOENT && r != -ENODEV && !removed)
        return r;
    free(TAKE(selected->path));
    if (asprintf(&cgroup.path, "/%s", name + strspn(name, "/")) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    selected->path = cgroup.path;
    return 0;
}

int selection_parse(struct selection *selection, struct json_object *parameters, const char *mount,
                    const struct snapshot *snapshot, struct reason *reason)
{
    struct json_object *names = json_object_object_get(parameters, "cgroups");
    struct json_object *patterns = json_object_object_get(parameters, "cgroupPatterns");
    size_t n_names = list_length(names);
    size_t n_patterns = list_length(patterns);
    if (n_patterns > PATTERNS_MAX)
        return reason_set(reason, -E2BIG, "a job takes at most %d cgroup patterns", PATTERNS_MAX);
    selection->names = calloc(n_names + 1, sizeof *selection->names);
    selection->patterns = calloc(n_patterns + 1, sizeof *selection->patterns);
    if (!selection->names || !selection->patterns)
        return reason_set(reason, -ENOMEM, "%m");

    for (size_t i = 0; i < n_names; i++) {
        struct selected *selected = &selection->names[selection->n_names++];
        selected->name = name_from_json(json_object_array_get_idx(names, i));
        if (!selected->name)
            return reason_set(reason, -ENOMEM, "%m");
        int r = *selected->name ? find_path(selected, mount, snapshot, reason) : 0;
        if (r < 0)
            return r;
    }
    for (; selection->n_patterns < n_patterns; selection->n_patterns++) {
        AUTO(freep) char *text = name_from_json(json_object_array_get_idx(patterns, selection->n_patterns));
        int r = text ? stat_pattern_compile(&selection->patterns[selection->n_patterns], text, reason)
                     : reason_set(reason, -ENOMEM, "%m");
        if (r < 0)
            return r;
    }
    return 0;
}

bool selection_has_pattern_for(const struct selection *selection, const char *path)
{
    for (size_t i = 0; i < selection->n_patterns; i++)
        if (stat_pattern_matches(&selection->patterns[i], path))
            return true;
    return false;
}

void selection_release(struct selection *selection)
{
    for (size_t i = 0; i < selection->n_names; i++) {
        free(selection->names[i].name);
        free(selection->names[i].path);
    }
    for (size_t i = 0; i < selection->n_patterns; i++)
        stat_pattern_release(&selection->patterns[i]);
    free(selection->names);
    free(selection->patterns);
}
