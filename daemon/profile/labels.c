#include "daemon/profile/labels.h"

#include "lib/base/text.h"

struct namer {
    struct names *names;
    struct cgroup_identity cgroup;
};

static const char *find(const struct label *labels, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(labels[i].key, key) == 0)
            return labels[i].value;
    return NULL;
}

static size_t name(const struct label *labels, size_t count, struct label *extra, void *context)
{
    struct namer *namer = context;
    const char *path = find(labels, count, "cgroup");
    AUTO(buffer_release) struct buffer text = {0};
    if (path)
        text_from_bytes(&text, path, strlen(path));
    if (!path || !buffer_string(&text))
        return 0;
    names_free(namer->cgroup.names);
    namer->cgroup = (struct cgroup_identity){.path = path, .text = text.data};
    const struct cgroup_names *names = names_get(namer->names, &namer->cgroup);
    const struct label named[] = {
        {"unit", names->unit},
        {"container", names->container ?: names->container_id},
        {"pod", names->pod ?: names->pod_uid},
        {"namespace", names->namespace},
    };
    memcpy(extra, named, sizeof named);
    return ARRAY_SIZE(named);
}

int labels_add_names(struct stacks *profile, struct names *names)
{
    struct namer namer = {names};
    int r = stacks_extend_labels(profile, name, &namer);
    names_free(namer.cgroup.names);
    return r;
}

static bool matches(const struct names_filter *filter, const char *path, struct cgroup_names names,
                    bool above)
{
    AUTO(buffer_release) struct buffer text = {0};
    text_from_bytes(&text, path, strlen(path));
    if (!buffer_string(&text))
        return false;
    struct path_names told;
    names_from_path(text.data, &told);
    names.unit = *told.unit ? told.unit : NULL;
    names.slice = *told.slice ? told.slice : NULL;
    names.container_id = *told.container_id ? told.container_id : NULL;
    names.pod_uid = *told.pod_uid ? told.pod_uid : NULL;
    while (!names_filter_matches(filter, text.data, &names)) {
        char *slash = strrchr(text.data, '/');
        if (!above || !slash || !text.data[1])
            return false;
        slash[slash == text.data] = '\0';
    }
    return true;
}

bool labels_match(const struct label *labels, size_t count, void *filter)
{
    struct cgroup_names names = {.container = find(labels, count, "container"),
                                 .pod = find(labels, count, "pod"),
                                 .namespace = find(labels, count, "namespace")};
    return matches(filter, find(labels, count, "cgroup") ?: "/", names, true);
}

bool labels_match_path(const void *filter, const char *path)
{
    return matches(filter, path, (struct cgroup_names){0}, false);
}
