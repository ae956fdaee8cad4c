#include "lib/stat/pattern.h"

#include <string.h>

#include "lib/base/basics.h"

#define PATTERN_MAX 4096

bool stat_is_pattern(const char *text)
{
    return strpbrk(text, "{}[]()|*+?^$");
}

static bool looks_basic(const char *text)
{
    for (const char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (strchr("(|{+?", at[1]))
            return true;
    return false;
}

int stat_pattern_compile(struct stat_pattern *pattern, const char *text, struct reason *reason)
{
    if (strlen(text) > PATTERN_MAX)
        return reason_set(reason, -E2BIG, "a cgroup pattern may have at most %d bytes", PATTERN_MAX);
    AUTO(freep) char *copy = strdup(text);
    if (!copy)
        return reason_set(reason, -ENOMEM, "%m");
    int error = looks_basic(text) ? REG_BADPAT : regcomp(&pattern->regex, text, REG_NOSUB | REG_EXTENDED);
    if (error)
        error = regcomp(&pattern->regex, text, REG_NOSUB);
    if (error) {
        char why[128];
        regerror(error, &pattern->regex, why, sizeof why);
        return reason_set(reason, -EINVAL, "\"%s\" is not a regular expression: %s", text, why);
    }
    pattern->text = TAKE(copy);
    return 0;
}

bool stat_pattern_matches(const struct stat_pattern *pattern, const char *path)
{
    const char *text = pattern->text, *name = stat_cgroup_name(path);
    /* Seen with its slash, "^/a" and "/a" find the top-level cgroup that the user meant. */
    bool rooted = text[text[0] == '^'] == '/';
    return regexec(&pattern->regex, rooted ? path : name, 0, NULL, 0) == 0 ||
           strcmp(stat_cgroup_name(text), name) == 0;
}

void stat_pattern_release(struct stat_pattern *pattern)
{
    regfree(&pattern->regex);
    free(pattern->text);
}
