#include "cli/stat/request.h"

#include <linux/perf_event.h>

#include "lib/base/clock.h"
#include "lib/jobs/names.h"
#include "lib/stat/pattern.h"

enum {
    TIME_ELAPSED,
    TIME_USER,
    TIME_SYSTEM,
};

static const char *const time_events[] = {"duration_time", "user_time", "system_time"};

static int find_time_event(const char *name, size_t size)
{
    for (size_t i = 0; i < ARRAY_SIZE(time_events); i++)
        if (strlen(time_events[i]) == size && strncmp(name, time_events[i], size) == 0)
            return (int)i;
    return -1;
}

/* A dummy event of the same name keeps each one's place in the list. */
static void add_events(struct buffer *out, const char *events)
{
    while (*events) {
        size_t size = strcspn(events, ",{} ") ?: 1;
        if (find_time_event(events, size) >= 0)
            buffer_printf(out, "software/config=%d,name=%.*s/", PERF_COUNT_SW_DUMMY, (int)size, events);
        else
            buffer_add(out, events, size);
        events += size;
    }
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

void stat_request_fill_times(struct stat_table *table, const struct rusage *usage)
{
    for (size_t i = 0; i < table->n_events; i++) {
        struct stat_event *event = &table->events[i];
        int which = find_time_event(event->name, strlen(event->name));
        char *unit = which >= 0 ? strdup("ns") : NULL;
        if (!unit)
            continue;
        free(event->unit);
        event->unit = unit;
        event->supported = true;
        uint64_t span_ns = which == TIME_ELAPSED || usage ? table->span_ns : 0, ns = span_ns;
        if (usage && which != TIME_ELAPSED)
            ns = timeval_ns(which == TIME_USER ? usage->ru_utime : usage->ru_stime);
        for (size_t row = 0; row < stat_table_rows(table); row++)
            table->cells[row * table->n_events + i] = (struct stat_cell){ns, span_ns, span_ns};
    }
}

static int add_name(struct json_object *parameters, const char *member, const char *bytes)
{
    struct json_object *name = name_to_json(bytes);
    if (!name)
        return -ENOMEM;
    struct json_object *list = json_object_object_get(parameters, member);
    if (!list) {
        list = json_object_new_array();
        json_object_object_add(parameters, member, list);
    }
    return json_object_array_add(list, name) == 0 ? 0 : -ENOMEM;
}

/* Cuts at the next comma, but not within a pattern's {1,3} or [a,b], and drops stray spaces. */
static char *take_name(char **rest)
{
    char *name = *rest + strspn(*rest, " \t\r\n"), *end = name;
    for (; *end && *end != ','; end++)
        if (*end == '{' || *end == '[')
            end = strchr(end, *end == '{' ? '}' : ']') ?: end;
    *rest = *end ? end + 1 : NULL;
    while (end > name && strchr(" \t\r\n", end[-1]))
        end--;
    *end = '\0';
    return name;
}

static int add_each_cgroup(struct stat_request *request, char *rest)
{
    int r = 0;
    for (bool first = true; r == 0 && rest; first = false) {
        const char *name = take_name(&rest);
        if (*name)
            r = add_name(request->parameters, stat_is_pattern(name) ? "cgroupPatterns" : "cgroups", name);
        else if (first) /* as in perf */
            r = add_name(request->parameters, "cgroups", "/");
    }
    return r;
}

static int add_event_cgroups(struct stat_request *request, char *rest)
{
    request->event_cgroups = calloc(strlen(rest) + 1, sizeof *request->event_cgroups);
    int r = request->event_cgroups ? 0 : -ENOMEM;
    while (r == 0 && rest) {
        char *name = request->event_cgroups[request->n_event_cgroups++] = take_name(&rest);
        r = add_name(request->parameters, "cgroups", name);
    }
    if (r == 0 && request->n_event_cgroups > 1)
        return add_name(request->parameters, "cgroups", "");
    request->n_event_cgroups = 0;
    return r;
}

int stat_request_build(struct stat_request *request, struct stat_options *options)
{
    AUTO(buffer_release) struct buffer events = {0};
    add_events(&events, options->events);
    struct json_object *parameters = request->parameters = json_object_new_object();
    if (!parameters || !buffer_string(&events))
        return -ENOMEM;
    json_object_object_add(parameters, "events", name_to_json(events.data));
    json_object_object_add(parameters, "perCpu", json_object_new_boolean(options->per_cpu));
    json_object_object_add(parameters, "noInherit", json_object_new_boolean(options->no_inherit));
    json_object_object_add(parameters, "intervalNs", json_object_new_uint64(options->interval_ns));
    json_object_object_add(parameters, "intervalCount", json_object_new_uint64(options->interval_count));
    if (options->each_cgroup)
        return add_each_cgroup(request, options->each_cgroup);
    return options->cgroups ? add_event_cgroups(request, options->cgroups) : 0;
}

void stat_request_release(struct stat_request *request)
{
    json_object_put(request->parameters);
    free(request->event_cgroups);
}
