#include "lib/history/timestamp.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

#define TEXT_MAX 128
#define SECONDS_MAX ((time_t)(INT64_MAX / NS_PER_S) - 1)

static void trim_end(char *text)
{
    for (size_t size = strlen(text); size > 0 && isspace((unsigned char)text[size - 1]);)
        text[--size] = '\0';
}

static bool cut_suffix(char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);
    if (size <= suffix_size || strcasecmp(text + size - suffix_size, suffix) != 0)
        return false;
    text[size - suffix_size] = '\0';
    trim_end(text);
    return true;
}

static int shift(const char *span, uint64_t from_ns, bool back, uint64_t *time_ns)
{
    uint64_t ns;
    if (units_parse_duration(span, &ns, NULL) < 0)
        return -EINVAL;
    *time_ns = back ? from_ns - MIN(ns, from_ns) : from_ns + MIN(ns, INT64_MAX - from_ns);
    return 0;
}

static bool is_zone_file(const char *name)
{
    char path[TEXT_MAX + 32];
    snprintf(path, sizeof path, "/usr/share/zoneinfo/%s", name);
    struct stat status;
    return isalpha((unsigned char)*name) && !strchr(name, '.') && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode);
}

/* Takes a zone off the end. `zone` gets a value for $TZ, or stays empty for the local one. */
static void cut_zone(char *text, char zone[TEXT_MAX], int *is_dst)
{
    char *word = strrchr(text, ' '), *colon = strchr(text, ':');
    char *offset = colon ? strpbrk(colon, "+-Zz") : NULL;
    struct tm parsed = {0};
    const char *end = offset ? strptime(*offset == 'z' ? "Z" : offset, "%z", &parsed) : NULL;
    tzset();
    if (word && strcasecmp(word + 1, "UTC") == 0) {
        snprintf(zone, TEXT_MAX, "UTC0");
    } else if (word && (strcasecmp(word + 1, tzname[0]) == 0 || strcasecmp(word + 1, tzname[1]) == 0)) {
        *is_dst = strcasecmp(word + 1, tzname[0]) != 0;
    } else if (word && is_zone_file(word + 1)) {
        snprintf(zone, TEXT_MAX, ":%s", word + 1);
    } else if (end && !*end) {
        long minutes = labs(parsed.tm_gmtoff) / 60;
        snprintf(zone, TEXT_MAX, "UTC%c%ld:%02ld", parsed.tm_gmtoff > 0 ? '-' : '+', minutes / 60,
                 minutes % 60);
        word = offset;
    } else {
        return;
    }
    *word = '\0';
    trim_end(text);
}

static bool parse_day_name(const char *text, struct tm *date)
{
    static const char *const days[] = {"yesterday", "today", "tomorrow"};
    for (int i = 0; i < (int)ARRAY_SIZE(days); i++)
        if (strcasecmp(text, days[i]) == 0) {
            date->tm_mday += i - 1;
            return true;
        }
    return false;
}

static bool parse_date(const char *text, struct tm *date, uint64_t *fraction_ns)
{
    static const char *const formats[] = {
        "%y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M:%S", "%y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S",
        "%y-%m-%d %H:%M",    "%Y-%m-%d %H:%M",    "%y-%m-%dT%H:%M",    "%Y-%m-%dT%H:%M",
        "%y-%m-%d",          "%Y-%m-%d",          "%H:%M:%S",          "%H:%M",
    };
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        struct tm parsed = *date;
        const char *end = strptime(text, formats[i], &parsed);
        if (end && *end == '.' && isdigit((unsigned char)end[1]) && strstr(formats[i], "%S"))
            for (uint64_t digit_ns = NS_PER_S / 10; isdigit((unsigned char)*++end); digit_ns /= 10)
                *fraction_ns += (uint64_t)(*end - '0') * digit_ns;
        if (end && !*end) {
            /* mktime() would turn February 30 into a day of March. */
            struct tm day = {.tm_year = parsed.tm_year, .tm_mon = parsed.tm_mon, .tm_mday = parsed.tm_mday};
            timegm(&day);
            *date = parsed;
            return day.tm_mday == parsed.tm_mday;
        }
    }
    return false;
}

static int parse_calendar(const char *text, uint64_t now_ns, int is_dst, uint64_t *time_ns)
{
    struct tm date, named = {.tm_wday = -1};
    tzset();
    localtime_r(&(time_t){(time_t)(now_ns / NS_PER_S)}, &date);
    date.tm_hour = date.tm_min = date.tm_sec = 0;
    const char *rest = strptime(text, "%a ", &named) ?: text;
    uint64_t fraction_ns = 0;
    if (!parse_day_name(text, &date) && !parse_date(rest, &date, &fraction_ns))
        return -EINVAL;
    date.tm_isdst = is_dst;
    time_t seconds = mktime(&date);
    if (seconds < 0 || seconds > SECONDS_MAX || (named.tm_wday >= 0 && named.tm_wday != date.tm_wday))
        return -EINVAL;
    *time_ns = (uint64_t)seconds * NS_PER_S + fraction_ns;
    return 0;
}

static int parse_in_zone(char *text, uint64_t now_ns, uint64_t *time_ns)
{
    char zone[TEXT_MAX] = "";
    int is_dst = -1;
    cut_zone(text, zone, &is_dst);
    if (!*zone)
        return parse_calendar(text, now_ns, is_dst, time_ns);

    const char *own = getenv("TZ");
    AUTO(freep) char *saved = own ? strdup(own) : NULL;
    if ((own && !saved) || setenv("TZ", zone, 1) < 0)
        return -ENOMEM;
    int r = parse_calendar(text, now_ns, is_dst, time_ns);
    if ((saved ? setenv("TZ", saved, 1) : unsetenv("TZ")) < 0)
        r = -ENOMEM;
    tzset();
    return r;
}

static int parse(char *text, uint64_t now_ns, uint64_t *time_ns)
{
    if (strcasecmp(text, "now") == 0 || strcasecmp(text, "epoch") == 0) {
        *time_ns = tolower(*text) == 'n' ? now_ns : 0;
        return 0;
    }
    if (*text == '@' || *text == '+' || *text == '-')
        return shift(text + 1, *text == '@' ? 0 : now_ns, *text == '-', time_ns);
    if (cut_suffix(text, " left"))
        return shift(text, now_ns, false, time_ns);
    /* A bare number could be seconds ago, or since 1970. */
    if (cut_suffix(text, " ago") || (text[strspn(text, "0123456789.")] && !strpbrk(text, ":-")))
        if (shift(text, now_ns, true, time_ns) == 0)
            return 0;
    return parse_in_zone(text, now_ns, time_ns);
}

int timestamp_parse(const char *text, uint64_t now_ns, uint64_t *time_ns, struct reason *reason)
{
    char copy[TEXT_MAX];
    int r = -EINVAL;
    if (snprintf(copy, sizeof copy, "%s", text + strspn(text, " \t")) < (int)sizeof copy) {
        trim_end(copy);
        r = parse(copy, now_ns, time_ns);
    }
    if (r < 0)
        reason_format(reason, r,
                      "\"%.100s\" is not a time: try 2h, yesterday, \"2026-03-01 14:00\" or @1772373600",
                      text);
    return r;
}
