#include "lib/stat/pattern.h"

#include <ctype.h>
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

/* The most copies that "+", "{N}" or "{N,M}" at `at` stands for; else 1. */
static size_t copies_at(const char *at)
{
    if (*at != '{')
        return *at == '+' ? 2 : 1;
    char *end;
    size_t least = strtoul(at + 1, &end, 10), most = *end == ',' ? strtoul(end + 1, NULL, 10) : 0;
    return MIN(MAX(least, most), PATTERN_MAX) + 1;
}

/*
 * regcomp() writes repeats out, so nested ones take gigabytes; a back-reference takes exponential time. To
 * need no parser, a repeat of a group or of another repeat is taken to repeat all that came before it.
 */
static int check_cost(const char *text, struct reason *reason)
{
    size_t size = 0;
    char previous = '^';
    for (const char *at = text; *at && size <= PATTERN_MAX; previous = *at++) {
        if (*at == '\\' && at[1] && isdigit((unsigned char)*++at))
            return reason_set(reason, -EINVAL, "a cgroup pattern cannot have back-references");
        size = strchr(")}+*?", previous) ? (size + 1) * copies_at(at) : size + copies_at(at);
    }
    if (size > PATTERN_MAX)
        return reason_set(reason, -E2BIG,
                          "a cgroup pattern may have at most %d bytes, with its repeats written out",
                          PATTERN_MAX);
    return 0;
}

int stat_pattern_compile(struct stat_pattern *pattern, const char *text, struct reason *reason)
{
    int r = check_cost(text, reason);
    if (r < 0)
        return r;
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
