#include "lib/trace/enumerators.h"

#include <string.h>

#include "lib/base/basics.h"

int enumerators_parse(struct enumerators *names, const char *format, const char *field)
{
    char call[128];
    snprintf(call, sizeof call, "__print_symbolic(REC->%s,", field);
    const char *at = strstr(format, call);
    if (!at)
        return 0;
    for (at += strlen(call); *(at += strspn(at, ", ")) == '{' && strchr(at, '}'); at = strchr(at, '}') + 1) {
        char *end;
        struct enumerator item = {.value = strtoull(at + 1, &end, 0)};
        /* The names go into JSON as they are. */
        int size = 0;
        if (end == at + 1 || sscanf(end, " , \"%55[A-Za-z0-9_ .-]\"%n", item.name, &size) != 1 || size == 0)
            continue;
        if (array_reserve(&names->items, &names->capacity, names->count + 1, sizeof item) < 0)
            return -ENOMEM;
        names->items[names->count++] = item;
    }
    return 0;
}

const char *enumerators_find(const struct enumerators *names, uint64_t value)
{
    for (size_t i = 0; i < names->count; i++)
        if (names->items[i].value == value)
            return names->items[i].name;
    return NULL;
}
