#include "lib/names/filter.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "lib/varlink/members.h"

#define SHORT_ID_SIZE 12

enum list {
    CGROUPS,
    UNITS,
    CONTAINERS,
    PODS,
    NAMESPACES,
    LISTS
};

static const char *const list_names[LISTS] = {"cgroups", "units", "containers", "pods", "namespaces"};

struct pattern {
    enum list list;
    char *text;
    size_t size, plain; /* `plain` bytes come before the first wildcard */
    bool has_slash;
};

struct names_filter {
    unsigned lists; /* a bit for each that has patterns */
    bool needs_names;
    size_t n_patterns;
    struct pattern patterns[];
};

void names_filter_free(struct names_filter *filter)
{
    for (size_t i = 0; filter && i < filter->n_patterns; i++)
        free(filter->patterns[i].text);
    free(filter);
}

static int add_pattern(struct names_filter *filter, enum list list, const char *text, struct reason *reason)
{
    size_t size = strlen(text);
    if (size > PATH_MAX)
        return reason_set(reason, -E2BIG, "a pattern can be at most %d bytes long", PATH_MAX);
    /* Shells complete a folder's name with a slash. */
    bool has_slash = strchr(text, '/');
    while (list == CGROUPS && size > 1 && text[size - 1] == '/')
        size--;
    char *copy = strndup(text, size);
    if (!copy)
        return reason_set(reason, -ENOMEM, "%m");
    filter->patterns[filter->n_patterns++] =
        (struct pattern){list, copy, size, strcspn(copy, "*?["), has_slash};
    filter->lists |= 1U << list;
    filter->needs_names |= list != CGROUPS || !has_slash;
    return 0;
}

int names_filter_new(struct json_object *parameters, struct names_filter **filter, struct reason *reason)
{
    size_t total = 0;
    for (enum list list = 0; list < LISTS; list++)
        total += list_length(json_object_object_get(parameters, list_names[list]));
    if (total > NAMES_FILTER_PATTERNS_MAX)
        return reason_set(reason, -E2BIG, "a request can have at most %d patterns",
                          NAMES_FILTER_PATTERNS_MAX);
    if (total == 0) {
        *filter = NULL;
        return 0;
    }

    AUTO(names_filter_freep)
    struct names_filter *made = calloc(1, sizeof *made + total * sizeof *made->patterns);
    if (!made)
        return reason_set(reason, -ENOMEM, "%m");
    for (enum list list = 0; list < LISTS; list++) {
        struct json_object *texts = json_object_object_get(parameters, list_names[list]);
        for (size_t i = 0; i < list_length(texts); i++) {
            int r = add_pattern(made, list, json_object_get_string(json_object_array_get_idx(texts, i)) ?: "",
                                reason);
            if (r < 0)
                return r;
        }
    }
    *filter = TAKE(made);
    return 0;
}

/* A name with brackets in it also matches itself. */
static bool matches(const struct pattern *pattern, const char *text)
{
    if (!text || strncmp(pattern->text, text, pattern->plain) != 0)
        return false;
    const char *wild = pattern->text + pattern->plain, *rest = text + pattern->plain;
    return strcmp(wild, rest) == 0 ||
           (*wild && (strcmp(wild, "*") == 0 || fnmatch(wild, rest, FNM_NOESCAPE) == 0));
}

static bool matches_part(const struct pattern *pattern, const char *path, bool units_only)
{
    char part[PATH_MAX];
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        if (size >= sizeof part || strncmp(pattern->text, path, pattern->plain) != 0)
            continue;
        *(char *)mempcpy(part, path, size) = '\0';
        if (!matches(pattern, part))
            continue;
        if (!units_only)
            return true;
        struct path_names names;
        names_from_path(part, &names);
        if (names.slice[0])
            return true;
    }
    return false;
}

/* As with systemctl, a name with no type is a service. */
static bool matches_unit(const struct pattern *pattern, const char *path, const struct cgroup_names *names)
{
    return matches(pattern, names->unit) || matches(pattern, names->slice) ||
           matches_part(pattern, path, true) ||
           (names->unit && strncmp(names->unit, pattern->text, pattern->size) == 0 &&
            strcmp(names->unit + pattern->size, ".service") == 0);
}

static bool matches_container(const struct pattern *pattern, const struct cgroup_names *names)
{
    return matches(pattern, names->container) || matches(pattern, names->container_id) ||
           (names->container_id && pattern->size >= SHORT_ID_SIZE &&
            strncmp(pattern->text, names->container_id, pattern->size) == 0);
}

static bool matches_pod(const struct pattern *pattern, const struct cgroup_names *names)
{
    return matches(pattern, names->pod) || matches(pattern, names->pod_uid);
}

static bool matches_cgroup(const struct pattern *pattern, const char *path, const struct cgroup_names *names)
{
    if (matches(pattern, path))
        return true;
    if (pattern->has_slash)
        return pattern->text[0] != '/' && path[0] && matches(pattern, path + 1);
    return matches_part(pattern, path, false) || matches_container(pattern, names) ||
           matches_pod(pattern, names);
}

bool names_filter_needs_names(const struct names_filter *filter)
{
    return filter->needs_names;
}

bool names_filter_matches(const struct names_filter *filter, const char *path,
                          const struct cgroup_names *names)
{
    unsigned wanted = filter ? filter->lists : 0;
    for (size_t i = 0; wanted && i < filter->n_patterns; i++) {
        const struct pattern *pattern = &filter->patterns[i];
        if (!(wanted & 1U << pattern->list))
            continue;
        if (pattern->list == CGROUPS      ? matches_cgroup(pattern, path, names)
            : pattern->list == UNITS      ? matches_unit(pattern, path, names)
            : pattern->list == CONTAINERS ? matches_container(pattern, names)
            : pattern->list == PODS       ? matches_pod(pattern, names)
                                          : matches(pattern, names->namespace))
            wanted &= ~(1U << pattern->list);
    }
    return wanted == 0;
}
