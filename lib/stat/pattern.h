/* The regular expressions of --for-each-cgroup. */
#pragma once

#include <regex.h>
#include <stdbool.h>

#include "lib/base/reason.h"

struct stat_pattern {
    char *text;
    regex_t regex;
};

/* Whether perf would take it for a pattern, rather than for a name. */
bool stat_is_pattern(const char *text);

/* Extended syntax; or perf's basic one, where the text uses \( \| or the like. */
int stat_pattern_compile(struct stat_pattern *pattern, const char *text, struct reason *reason);

/* As in perf, it may match anywhere in the name. A name that looks like a pattern matches itself. */
bool stat_pattern_matches(const struct stat_pattern *pattern, const char *path);

void stat_pattern_release(struct stat_pattern *pattern);

/* perf's name for a cgroup: its path without the leading slash, but for the root. */
static inline const char *stat_cgroup_name(const char *path)
{
    return path[0] == '/' && path[1] ? path + 1 : path;
}
