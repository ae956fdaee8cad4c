#include "daemon/counts/status.h"

#include "daemon/counts/query.h"
#include "daemon/engine/engine.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/counts/json.h"
#include "lib/varlink/message.h"

static void add_numbers(struct daemon *daemon, const struct snapshot *snapshot, uint64_t started_ns,
                        struct buffer *out)
{
    struct engine_health health;
    engine_health(daemon->engine, &health);
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {"pid", (uint64_t)getpid()},
        {"uptimeNs", clock_ns(CLOCK_MONOTONIC) - started_ns},
        {"epoch", snapshot->epoch},
        {"cgroupVersion", engine_hierarchy_id(daemon->engine) == 0 ? 2 : 1},
        {"cpus", health.cpus},
        {"staleNs", snapshot->stale_ns},
        {"cgroups", health.live_cgroups},
        {"removedCgroups", health.removed_cgroups},
        {"maxCgroups", health.max_cgroups},
        {"untrackedCgroups", health.untracked_cgroups},
        {"lostNotices", health.lost_notices},
        {"missedSwitches", health.missed_switches},
        {"cpuNs", clock_ns(CLOCK_PROCESS_CPUTIME_ID)},
        {"residentBytes", file_resident_bytes()},
        {"mapBytes", health.map_bytes},
        {"connections", server_connections(daemon->server)},
        {"droppedConnections", server_dropped_connections(daemon->server)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        buffer_printf(out, ",\"%s\":", numbers[i].name);
        buffer_add_decimal(out, numbers[i].value);
    }
    buffer_printf(out, ",\"adopted\":%s,\"paused\":%s", health.adopted ? "true" : "false",
                  health.paused ? "true" : "false");
}

void status_reply(struct daemon *daemon, struct call *call, uint64_t started_ns)
{
    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    AUTO(counts_json_release) struct counts_json json = {0};
    AUTO(json_object_putp) struct json_object *features = json_object_new_object();
    int r = features ? engine_snapshot(daemon->engine, query_max_age_ns(call), &snapshot) : -ENOMEM;
    if (r < 0 || (r = counts_json_init(&json, snapshot, UINT64_MAX)) < 0) {
        call_fail(call, r, "cannot read the counts: %m");
        return;
    }
    for (const struct feature *const *feature = daemon_features; *feature; feature++)
        if ((*feature)->status)
            (*feature)->status(daemon, features);

    const char *mount = engine_mount(daemon->engine);
    struct buffer *out = call_begin_reply(call, REPLY_LAST);
    buffer_add_text(out, "{\"version\":\"" PACKAGE_VERSION "\",\"mount\":");
    text_add_json_bytes(out, mount, strlen(mount));
    add_numbers(daemon, snapshot, started_ns, out);
    buffer_add_text(out, ",\"events\":");
    counts_json_add_events(&json, out);
    buffer_printf(out, ",\"features\":%s}",
                  json_object_to_json_string_ext(features, VARLINK_JSON_FLAGS) ?: "{}");
    call_end_reply(call);
}
