#include "lib/base/cpulist.h"

#include <ctype.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

static long take_cpu(const char **text)
{
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    long cpu = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return cpu < CPULIST_MAX ? cpu : -1;
}

int cpulist_parse(const char *text, struct cpulist *cpus, struct reason *reason)
{
    struct cpulist parsed = {0};
    for (const char *at = text + strspn(text, " "); *at; at += *at == ',') {
        long first = take_cpu(&at), last = first;
        if (*at == '-') {
            at++;
            last = take_cpu(&at);
        }
        if (first < 0 || last < first || (*at && *at != ','))
            return reason_set(reason, -EINVAL, "\"%s\" is not a list of CPUs such as 0,2-3", text);
        for (long cpu = first; cpu <= last; cpu++)
            cpulist_add(&parsed, (int)cpu);
    }
    *cpus = parsed;
    return 0;
}

int cpulist_read(const char *path, struct cpulist *cpus)
{
    AUTO(freep) char *line = NULL;
    int r = file_read_line(AT_FDCWD, path, &line);
    return r < 0 ? r : cpulist_parse(line, cpus, NULL);
}

int cpulist_next(const struct cpulist *cpus, int cpu)
{
    for (; cpu < CPULIST_MAX; cpu = (cpu | 63) + 1) {
        uint64_t rest = cpus->bits[cpu / 64] >> cpu % 64;
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}

unsigned cpulist_count(const struct cpulist *cpus)
{
    unsigned count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(cpus->bits); i++)
        count += (unsigned)__builtin_popcountll(cpus->bits[i]);
    return count;
}
