#include "lib/proc/maps.h"

#include <ctype.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/base/basics.h"

/* Returns what follows the number and its separator, or NULL. Passes NULL on. */
static const char *parse_number(const char *at, int base, char separator, uint64_t *value)
{
    char *end;
    if (!at || !isxdigit((unsigned char)*at))
        return NULL;
    *value = strtoull(at, &end, base);
    if (*end == separator)
        return end + 1;
    return *end ? NULL : end;
}

int proc_mapping_parse(const char *line, struct proc_mapping *mapping)
{
    struct proc_mapping found;
    const char *mode = parse_number(parse_number(line, 16, '-', &found.start), 16, ' ', &found.end);
    if (!mode || strnlen(mode, 5) < 5 || found.end < found.start)
        return -EBADMSG;
    found.prot = (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) |
                 (mode[2] == 'x' ? PROT_EXEC : 0);
    found.flags = mode[3] == 's' ? MAP_SHARED : MAP_PRIVATE;

    uint64_t major_number, minor_number;
    const char *at = parse_number(mode + 5, 16, ' ', &found.offset);
    at = parse_number(parse_number(at, 16, ':', &major_number), 16, ' ', &minor_number);
    at = parse_number(at, 10, ' ', &found.inode);
    if (!at)
        return -EBADMSG;
    found.major = (uint32_t)major_number;
    found.minor = (uint32_t)minor_number;
    found.path = at + strspn(at, " ");
    *mapping = found;
    return 0;
}

int proc_maps_read(pid_t tid, int (*visit)(const struct proc_mapping *mapping, void *context), void *context)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/maps", tid);
    AUTO(fclosep) FILE *file = fopen(path, "re");
    if (!file)
        return negative_errno();

    AUTO(freep) char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        struct proc_mapping mapping;
        line[strcspn(line, "\n")] = '\0';
        int r = proc_mapping_parse(line, &mapping);
        if (r == 0)
            r = visit(&mapping, context);
        if (r < 0)
            return r;
    }
    return feof(file) ? 0 : negative_errno();
}
