#include "lib/base/units.h"

#include <ctype.h>
#include <string.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"

#define SPACES " \t\r\n"
#define NS_PER_DAY (86400 * NS_PER_S)

struct unit {
    const char *names; /* each between spaces; two spaces in a row stand for no unit */
    uint64_t factor;
};

static const struct unit size_units[] = {
    {" b  ", 1},
    {" k kb kib ", 1 << 10},
    {" m mb mib ", 1 << 20},
    {" g gb gib ", 1 << 30},
    {" t tb tib ", UINT64_C(1) << 40},
    {0},
};

/* As in systemd, a capital M is a month: the one place where case matters. */
static const struct unit time_units[] = {
    {" ns nsec ", 1},
    {" us usec ", NS_PER_US},
    {" ms msec ", NS_PER_MS},
    {" s sec second seconds  ", NS_PER_S},
    {" m min minute minutes ", 60 * NS_PER_S},
    {" h hr hour hours ", 3600 * NS_PER_S},
    {" d day days ", NS_PER_DAY},
    {" w week weeks ", 7 * NS_PER_DAY},
    {" M month months ", 2629800 * NS_PER_S},
    {" y year years ", 31557600 * NS_PER_S},
    {0},
};

static uint64_t find_factor(const struct unit *units, const char *word, size_t size)
{
    char needle[16];
    if (size + 3 > sizeof needle)
        return 0;
    snprintf(needle, sizeof needle, " %.*s ", (int)size, word);
    uint64_t factor = 0;
    for (; units->names; units++) {
        if (strstr(units->names, needle))
            return units->factor;
        if (!factor && strcasestr(units->names, needle))
            factor = units->factor;
    }
    return factor;
}

/* Adds one "NUMBER UNIT" to `*sum`, and moves `*text` past it. */
static int add_term(const char **text, const struct unit *units, uint64_t *sum)
{
    const char *at = *text + strspn(*text, SPACES);
    if (!isdigit((unsigned char)at[*at == '.']))
        return -EINVAL;
    uint64_t whole = 0, fraction = 0, scale = 1;
    for (; isdigit((unsigned char)*at); at++)
        if (__builtin_mul_overflow(whole, 10, &whole) || __builtin_add_overflow(whole, *at - '0', &whole))
            return -ERANGE;
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++)
            if (scale < NS_PER_S) {
                fraction = fraction * 10 + (uint64_t)(*at - '0');
                scale *= 10;
            }

    const char *word = at += strspn(at, SPACES);
    while (isalpha((unsigned char)*at))
        at++;
    uint64_t factor = find_factor(units, word, (size_t)(at - word));
    if (!factor || *at == '.')
        return -EINVAL;
    unsigned __int128 total =
        *sum + (unsigned __int128)whole * factor + (unsigned __int128)fraction * factor / scale;
    if (total > UINT64_MAX)
        return -ERANGE;
    *sum = (uint64_t)total;
    *text = at + strspn(at, SPACES);
    return 0;
}

static int refuse(const char *text, int error, const char *expected, struct reason *reason)
{
    if (error == -ERANGE)
        return reason_set(reason, error, "\"%s\" is too large", text);
    return reason_set(reason, -EINVAL, "\"%s\" is not %s", text, expected);
}

int units_parse_number(const char *text, uint64_t *value, struct reason *reason)
{
    const char *start = text + strspn(text, SPACES);
    char *end;
    errno = 0;
    uint64_t parsed = strtoull(start, &end, strncasecmp(start, "0x", 2) == 0 ? 16 : 10);
    if (errno || !isdigit((unsigned char)*start) || end[strspn(end, SPACES)])
        return refuse(text, -errno, "a whole number", reason);
    *value = parsed;
    return 0;
}

int units_parse_size(const char *text, uint64_t *bytes, struct reason *reason)
{
    const char *rest = text;
    uint64_t sum = 0;
    int r = add_term(&rest, size_units, &sum);
    if (r < 0 || *rest)
        return refuse(text, r, "a size such as 4096, 64K or 1.5G", reason);
    *bytes = sum;
    return 0;
}

int units_parse_duration(const char *text, uint64_t *ns, struct reason *reason)
{
    const char *rest = text;
    uint64_t sum = 0;
    do {
        int r = add_term(&rest, time_units, &sum);
        if (r < 0)
            return refuse(text, r, "a time span such as 500ms, 10s or 2h 30min", reason);
    } while (*rest);
    *ns = sum;
    return 0;
}

struct step {
    const char *suffix;
    double per_next; /* 0 for the largest unit */
};

static struct readable scaled(double value, const struct step *steps)
{
    const struct step *step = steps;
    for (; step->per_next && value >= MIN(step->per_next, 999.5); step++)
        value /= step->per_next;
    int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    if (step == steps && value == (double)(int)value)
        decimals = 0;
    struct readable readable;
    snprintf(readable.text, sizeof readable.text, "%.*f%s", decimals, value, step->suffix);
    return readable;
}

struct readable units_count(double count)
{
    static const struct step steps[] = {{"", 1e3},  {"k", 1e3}, {"M", 1e3}, {"G", 1e3},
                                        {"T", 1e3}, {"P", 1e3}, {"E", 0}};
    return scaled(count, steps);
}

struct readable units_duration(double ns)
{
    static const struct step steps[] = {{" ns", 1e3}, {" us", 1e3}, {" ms", 1e3}, {" s", 60},
                                        {" min", 60}, {" h", 24},   {" d", 0}};
    return ns == 0 ? (struct readable){"0"} : scaled(ns, steps);
}

struct readable units_size(double bytes)
{
    static const struct step steps[] = {{" B", 1024},   {" KiB", 1024}, {" MiB", 1024},
                                        {" GiB", 1024}, {" TiB", 1024}, {" PiB", 0}};
    return scaled(bytes, steps);
}

struct readable units_of_event(double value, const char *unit)
{
    return strcmp(unit, "ns") == 0 ? units_duration(value) : units_count(value);
}
