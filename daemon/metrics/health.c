#include "daemon/metrics/health.h"

#include "daemon/engine/engine.h"
#include "daemon/socket/server.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/metrics/exposition.h"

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
        {"perfd_dropped_connections_total", "Clients of the socket that were refused or dropped at a limit.",
         server_dropped_connections(daemon->server)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
        exposition_family(out, metrics[i].name, metrics[i].help);
        buffer_add_text(out, metrics[i].name);
        exposition_value(out, metrics[i].value, strstr(metrics[i].name, "_seconds"));
    }
    exposition_family(out, "perfd_build_info", "The daemon's version.");
    buffer_add_text(out, "perfd_build_info{version=\"" PACKAGE_VERSION "\"} 1\n");
}
