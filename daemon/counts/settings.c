#include "daemon/counts/settings.h"

#include "lib/base/clock.h"
#include "lib/config/cadvisor.h"

#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)

struct counting_settings {
    char *events, *cadvisor_file, *hierarchy;
    char **include, **exclude;
    uint64_t max_cgroups, max_removed, keep_removed_ns;
};

static int check_events(const char *value, struct reason *reason)
{
    return engine_check(&(struct engine_options){.events = value}, reason);
}

static int check_cadvisor_file(const char *value, struct reason *reason)
{
    AUTO(freep) char *events = NULL;
    int r = cadvisor_read_events(value, &events, reason);
    return r < 0 ? r : check_events(events, reason);
}

static int check_hierarchy(const char *value, struct reason *reason)
{
    return engine_check(&(struct engine_options){.hierarchy = value}, reason);
}

static int check_pattern(const char *value, struct reason *reason)
{
    if (value[0] != '/' && value[0] != '*')
        return reason_set(reason, -EINVAL, "the pattern \"%s\" matches no path: begin it with / or *", value);
    return 0;
}

#define AT(member) offsetof(struct counting_settings, member)
#define EVENTS_MAX_TEXT TEXT_OF(SNAPSHOT_EVENTS_MAX)

static const struct config_key keys[] = {
    {"Events", CONFIG_JOINED, AT(events), NULL,
     "The events to count for every cgroup, in perf's syntax: at most " EVENTS_MAX_TEXT ". "
     "The word \"default\" stands for what is counted when this is empty: cpu-time, cpu-clock, "
     "context-switches, cpu-migrations, page-faults, minor-faults and major-faults, and as many of cycles, "
     "instructions, cache-misses and branch-misses as the PMU counts at once. So \"default, "
     "runqueue-wait\" adds one event.",
     .check = check_events},
    {"CadvisorFile", CONFIG_STRING, AT(cadvisor_file), NULL,
     "A file of perf events in cAdvisor's format. They are counted beside Events, or beside the defaults.",
     .check = check_cadvisor_file},
    {"Include", CONFIG_LIST, AT(include), NULL,
     "List only the cgroups whose path matches one of these globs, with their descendants. Others still "
     "add to their ancestors' totals.",
     .check = check_pattern},
    {"Exclude", CONFIG_LIST, AT(exclude), NULL,
     "Do not list the cgroups whose path matches one of these globs, nor their descendants. They still add "
     "to their ancestors' totals.",
     .check = check_pattern},
    {"Hierarchy", CONFIG_STRING, AT(hierarchy), NULL,
     "The cgroup hierarchy to count: v2, or a v1 controller or name. When empty: v2 wherever it is "
     "mounted, else systemd, else perf_event. A change needs a restart, and begins a new epoch.",
     .check = check_hierarchy},
    {"MaxCgroups", CONFIG_NUMBER, AT(max_cgroups), TEXT_OF(ENGINE_MAX_CGROUPS),
     "How many cgroups have counts of their own. The work of any further one is charged to its nearest "
     "tracked ancestor, and perfctl status says so. A change needs a restart, and begins a new epoch.",
     .min = 16, .max = 1 << 20},
    {"MaxRemoved", CONFIG_NUMBER, AT(max_removed), TEXT_OF(ENGINE_MAX_REMOVED),
     "How many removed cgroups stay listed with their final counts. Those of older ones remain in their "
     "ancestors' totals.",
     .min = 1, .max = 1 << 15},
    {"KeepRemoved", CONFIG_DURATION, AT(keep_removed_ns), TEXT_OF(ENGINE_KEEP_REMOVED_S) "s",
     "How long a removed cgroup stays listed.", .min = NS_PER_S},
    {0},
};

const struct config_section counting_section = {"Counting", sizeof(struct counting_settings), keys};

int counting_options(const struct config *config, struct engine_options *options, char **events,
                     struct reason *reason)
{
    const struct counting_settings *settings = config_get(config, &counting_section);
    if (settings->cadvisor_file) {
        AUTO(freep) char *from_file = NULL, *joined = NULL;
        int r = cadvisor_read_events(settings->cadvisor_file, &from_file, reason);
        if (r < 0)
            return r;
        if (asprintf(&joined, "%s,%s", settings->events ?: "default", from_file) < 0)
            return reason_set(reason, -ENOMEM, "%m");
        *events = TAKE(joined);
    }
    *options = (struct engine_options){
        .events = settings->cadvisor_file ? *events : settings->events,
        .hierarchy = settings->hierarchy,
        .max_cgroups = (unsigned)settings->max_cgroups,
        .max_removed = (unsigned)settings->max_removed,
        .keep_removed_ns = settings->keep_removed_ns,
        .include = settings->include,
        .exclude = settings->exclude,
    };
    return 0;
}
