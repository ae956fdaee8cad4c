#include "daemon/metrics/health.h"

#include "daemon/engine/engine.h"
#include "daemon/socket/server.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/metrics/exposition.h"
#include "lib/varlink/message.h"

static void add_metric(struct buffer *out, const char *name, const char *help, uint64_t value)
{
    exposition_family(out, name, help);
    buffer_add_text(out, name);
    exposition_value(out, value, strstr(name, "_seconds"));
}

/* These come from the features' parts of io.perfd.GetStatus, and are absent where that has none. */
static void add_features(struct buffer *out, struct daemon *daemon)
{
    static const struct {
        const char *feature, *member, *name, *help;
    } metrics[] = {
        {"history", "fileBytes", "perfd_history_file_bytes", "Size of the history's database."},
        {"history", "failedWrites", "perfd_history_failed_writes_total",
         "Writes of the history that failed."},
        {"http", "dropped", "perfd_http_dropped_total", "HTTP connections and requests dropped at a limit."},
    };
    AUTO(json_object_putp) struct json_object *features = json_object_new_object();
    if (!features)
        return;
    history_feature.status(daemon, features);
    http_feature.status(daemon, features);
    for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
        struct json_object *value =
            json_object_object_get(json_object_object_get(features, metrics[i].feature), metrics[i].member);
        if (value)
            add_metric(out, metrics[i].name, metrics[i].help, json_object_get_uint64(value));
    }
}

void health_write(struct buffer *out, struct daemon *daemon, const struct series_table *table,
                  const struct snapshot *snapshot)
{
    struct engine_health engine;
    engine_health(daemon->engine, &engine);
    const struct {
        const char *name, *help;
        uint64_t value;
    } metrics[] = {
        {"process_cpu_seconds_total", "CPU time of the daemon's process.",
         clock_ns(CLOCK_PROCESS_CPUTIME_ID)},
        {"process_resident_memory_bytes", "Resident memory of the daemon's process.", file_resident_bytes()},
        {"perfd_bpf_map_bytes", "Size of the counters' BPF maps.", engine.map_bytes},
        {"perfd_counting_start_time_seconds", "When the counters began at zero.", snapshot->epoch},
        {"perfd_stale_seconds", "Age of the oldest share in the counts, held by an isolated CPU.",
         snapshot->stale_ns},
        {"perfd_cpus", "CPUs that are counted.", engine.cpus},
        {"perfd_cgroups", "Cgroups that exist and are tracked.", engine.live_cgroups},
        {"perfd_cgroups_removed", "Removed cgroups that are still listed.", engine.removed_cgroups},
        {"perfd_cgroups_limit", "How many cgroups can be tracked.", engine.max_cgroups},
        {"perfd_cgroups_untracked", "Cgroups past that limit, whose work is charged to an ancestor.",
         engine.untracked_cgroups},
        {"perfd_cgroups_folded_total", "Cgroups that found no room for one of their series.", table->folded},
        {"perfd_lost_notices_total", "Overflows of the buffer of cgroup changes. They lose no counts.",
         engine.lost_notices},
        {"perfd_missed_switches_total", "Switches that the kernel did not report. They lose no run time.",
         engine.missed_switches},
        {"perfd_dropped_connections_total", "Clients of the socket that were refused or dropped at a limit.",
         server_dropped_connections(daemon->server)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
        add_metric(out, metrics[i].name, metrics[i].help, metrics[i].value);
    add_features(out, daemon);
    exposition_family(out, "perfd_build_info", "The daemon's version.");
    buffer_add_text(out, "perfd_build_info{version=\"" PACKAGE_VERSION "\"} 1\n");
}
