#include "daemon/profile/settings.h"

#include <errno.h>

#include "lib/base/clock.h"
#include "lib/symbols/buildid.h"

static int check_absolute(const char *value, struct reason *reason)
{
    return !*value || *value == '/' ? 0
                                    : reason_set(reason, -EINVAL, "\"%s\" is not an absolute path", value);
}

#define AT(member) offsetof(struct profile_settings, member)

static const struct config_key keys[] = {
    {"Cgroups", CONFIG_LIST, AT(cgroups), NULL,
     "The cgroups to profile continuously, each with all below it: paths, unit names or globs of either. "
     "They need not exist yet. With none, nothing is sampled."},
    {"Frequency", CONFIG_NUMBER, AT(frequency), "19",
     "Samples a second on each CPU. A change empties the window of past profiles.", 1, 1000},
    {"Interval", CONFIG_DURATION, AT(interval_ns), "10s",
     "How finely the window is divided. A period that is asked for is rounded to this.", 100 * NS_PER_MS,
     600 * NS_PER_S},
    {"MaxAge", CONFIG_DURATION, AT(max_age_ns), "1h", "How far back the window reaches.", NS_PER_S},
    {"MaxSize", CONFIG_SIZE, AT(max_bytes), "16M",
     "The memory that the window may take. Past it, the oldest profiles go first.", 4096},
    {"ServeHttp", CONFIG_BOOLEAN, AT(serve_http), "no",
     "Whether to serve the continuous profile at /debug/pprof/profile on the HTTP port. Whoever can reach "
     "that port then sees the names of the programs and functions that run."},
    {"DebugDirectory", CONFIG_STRING, AT(debug_directory), DEBUG_DIRECTORY,
     "The folder on the host whose .build-id folder has separate debug files, for those that a workload "
     "lacks in its own " DEBUG_DIRECTORY ".",
     .check = check_absolute},
    {0},
};

const struct config_section profile_section = {"Profile", sizeof(struct profile_settings), keys};
