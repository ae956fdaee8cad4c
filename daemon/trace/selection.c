#include "daemon/trace/selection.h"

#include <glob.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

#define FORMAT_SIZE_MAX (1U << 20)
#define PATTERN_SIZE_MAX 200

/* tracefs would take anything else for a command, a removal or an index. */
static bool is_function_glob(const char *glob)
{
    const char *colon = strchr(glob, ':');
    return !strchr("!0123456789", *glob) && !strpbrk(glob, " \t\n\v\f\r") &&
           (!colon || strncmp(colon, ":mod:", 5) == 0);
}

static int check_size(const char *pattern, struct reason *reason)
{
    if (strlen(pattern) > PATTERN_SIZE_MAX)
        return reason_set(reason, -E2BIG, "a pattern can have at most %d bytes", PATTERN_SIZE_MAX);
    return 0;
}

int selection_add_functions(struct instance *instance, const char *file, const char *const *globs,
                            struct reason *reason)
{
    for (; *globs; globs++) {
        if (check_size(*globs, reason) < 0)
            return -E2BIG;
        /* Without the newline, the kernel would look at it on close, and keep its verdict to itself. */
        char line[PATTERN_SIZE_MAX + 2];
        snprintf(line, sizeof line, "%s\n", *globs);
        int error = is_function_glob(*globs) ? instance_append(instance, file, line, reason) : -EINVAL;
        if (error == -EINVAL)
            return reason_set(reason, -ENOENT, "no traceable function matches \"%s\": see perfctl ftrace -F",
                              *globs);
        if (error)
            return error;
    }
    return 0;
}

/* `event` is "SYSTEM/NAME". */
static int add_layout(struct instance *instance, const char *event, bool shown, struct layouts *layouts,
                      struct reason *reason)
{
    char path[PATH_MAX], system[NAME_MAX + 1];
    snprintf(path, sizeof path, "events/%s/format", event);
    snprintf(system, sizeof system, "%.*s", (int)strcspn(event, "/"), event);
    AUTO(buffer_release) struct buffer format = {0};
    int error = file_read(instance_folder(instance), path, FORMAT_SIZE_MAX, &format)
                    ?: layouts_add(layouts, system, format.data, shown);
    return error ? instance_explain(error, path, reason) : 0;
}

int selection_add_tracepoints(struct instance *instance, const char *pattern, bool shown,
                              struct layouts *layouts, struct reason *reason)
{
    if (check_size(pattern, reason) < 0)
        return -E2BIG;
    const char *colon = strchr(pattern, ':');
    char path[PATTERN_SIZE_MAX + 64];
    snprintf(path, sizeof path, "%s/events/%.*s/%s/enable", instance_path(instance),
             colon ? (int)(colon - pattern) : 1, colon ? pattern : "*", colon ? colon + 1 : pattern);
    AUTO(globfree) glob_t found = {0};
    if (strpbrk(pattern, "/.\\") || pattern == colon || !*(colon ? colon + 1 : pattern) ||
        glob(path, 0, NULL, &found) != 0)
        return reason_set(reason, -ENOENT, "there is no tracepoint \"%s\": see perfctl list", pattern);

    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *file = found.gl_pathv[i] + strlen(instance_path(instance)) + 1;
        int error = instance_write(instance, file, "1", reason);
        *strrchr(file, '/') = '\0';
        if (error || (error = add_layout(instance, file + strlen("events/"), shown, layouts, reason)))
            return error;
    }
    return 0;
}

int selection_add_tracer(struct instance *instance, struct layouts *layouts, struct reason *reason)
{
    if (strcmp(instance_tracer(instance), "function") == 0)
        return add_layout(instance, "ftrace/function", true, layouts, reason);
    if (strcmp(instance_tracer(instance), "function_graph") == 0)
        return add_layout(instance, "ftrace/funcgraph_entry", true, layouts, reason)
                   ?: add_layout(instance, "ftrace/funcgraph_exit", true, layouts, reason);
    return 0;
}
