/* io.perfd.Context: the controllers' figures, read when a client asks. */

#include "daemon/context/context.h"

#include <inttypes.h>
#include <pthread.h>

#include "daemon/counts/query.h"
#include "daemon/engine/engine.h"
#include "daemon/errands.h"
#include "daemon/names/names.h"
#include "lib/base/clock.h"
#include "lib/base/map.h"
#include "lib/varlink/members.h"

#define CGROUPS_MAX 16384

struct controllers {
    struct daemon *daemon;
    struct errands errands;
    char *v2_mount;
    pthread_mutex_t lock;
    bool has_mounts;
    struct context_mounts mounts;
};

struct inquiry {
    struct controllers *controllers;
    unsigned kinds;
    struct cgroup_identity **cgroups;
    size_t n_cgroups, capacity;
};

const struct context_mounts *context_mounts(struct controllers *controllers)
{
    pthread_mutex_lock(&controllers->lock);
    if (!controllers->has_mounts)
        context_mounts_open(&controllers->mounts, controllers->v2_mount);
    controllers->has_mounts = true;
    pthread_mutex_unlock(&controllers->lock);
    return &controllers->mounts;
}

static const char *item(struct json_object *list, size_t index)
{
    return index < list_length(list) ? json_object_get_string(json_object_array_get_idx(list, index)) : NULL;
}

static void paths_release(struct map *paths)
{
    map_clear(paths, NULL);
}

static int choose_cgroups(struct inquiry *inquiry, const struct snapshot *snapshot,
                          struct json_object *parameters, struct reason *reason)
{
    AUTO(names_filter_freep) struct names_filter *filter = NULL;
    int r = names_filter_new(parameters, &filter, reason);
    struct json_object *exact = json_object_object_get(parameters, "paths");
    AUTO(paths_release) struct map paths = {0};
    for (size_t i = 0; r >= 0 && item(exact, i); i++)
        r = map_put(&paths, item(exact, i), strlen(item(exact, i)), exact);

    for (const struct snapshot_row *row = snapshot->rows; r >= 0 && row < snapshot->rows + snapshot->n_rows;
         row++) {
        if (row->hidden || row->removed_ns ||
            (exact && !map_get(&paths, row->cgroup->text, strlen(row->cgroup->text))) ||
            !names_match(inquiry->controllers->daemon->names, filter, row->cgroup))
            continue;
        if (inquiry->n_cgroups == CGROUPS_MAX)
            return reason_set(reason, -E2BIG, "more than %d cgroups match; ask for fewer at a time",
                              CGROUPS_MAX);
        r = array_reserve(&inquiry->cgroups, &inquiry->capacity, inquiry->n_cgroups + 1,
                          sizeof *inquiry->cgroups);
        if (r >= 0)
            inquiry->cgroups[inquiry->n_cgroups++] = cgroup_identity_ref(row->cgroup);
    }
    return r;
}

static int prepare(void *context, const struct call *call, struct json_object *parameters, void **state,
                   struct reason *reason)
{
    struct inquiry *inquiry = *state = calloc(1, sizeof *inquiry);
    if (!inquiry)
        return -ENOMEM;
    inquiry->controllers = context;
    struct json_object *kinds = json_object_object_get(parameters, "kinds");
    for (size_t i = 0; item(kinds, i); i++)
        inquiry->kinds |= context_kind_bit(item(kinds, i));
    inquiry->kinds = inquiry->kinds ?: ~0U;

    AUTO(snapshot_unrefp) struct snapshot *snapshot = NULL;
    int r = engine_snapshot(inquiry->controllers->daemon->engine, query_max_age_ns(call), &snapshot);
    return r < 0 ? r : choose_cgroups(inquiry, snapshot, parameters, reason);
}

static void add_fields(struct buffer *out, const struct context *context)
{
    for (unsigned field = 0; field < CONTEXT_FIELDS; field++) {
        if (!(context->present & 1U << field))
            continue;
        uint64_t value = context->values[field];
        buffer_printf(out, ",\"%s\":", context_fields[field].member);
        if (context_fields[field].form == CONTEXT_HUNDREDTHS)
            buffer_printf(out, "%" PRIu64 ".%02" PRIu64, value / 100, value % 100);
        else
            buffer_add_decimal(out, value);
    }
}

static int run(void *state, struct buffer *reply, struct reason *reason)
{
    const struct inquiry *inquiry = state;
    const struct context_mounts *mounts = context_mounts(inquiry->controllers);
    buffer_printf(reply, "{\"timeNs\":%" PRIu64 ",\"cgroups\":[", clock_ns(CLOCK_REALTIME));
    for (size_t i = 0; i < inquiry->n_cgroups; i++) {
        const struct cgroup_identity *cgroup = inquiry->cgroups[i];
        struct context context;
        context_read(mounts, cgroup->path, inquiry->kinds, &context);
        buffer_printf(reply, "%s{\"path\":%s,\"id\":%" PRIu64, i ? "," : "", cgroup->json, cgroup->id);
        add_fields(reply, &context);
        buffer_add_char(reply, '}');
    }
    buffer_add_text(reply, "]}");
    return 0;
}

static void release(void *state)
{
    struct inquiry *inquiry = state;
    for (size_t i = 0; i < inquiry->n_cgroups; i++)
        cgroup_identity_unref(inquiry->cgroups[i]);
    free(inquiry->cgroups);
    free(inquiry);
}

static void handle_get(struct call *call, struct json_object *parameters, void *context)
{
    static const struct errand_type type = {prepare, run, release};
    errands_add(&((struct controllers *)context)->errands, &type, call, parameters);
}

static const struct interface interface = {
    "io.perfd.Context",
    "# What the cgroup controllers know. Nothing is read until it is asked for.\n"
    "interface io.perfd.Context\n\n"
    "type Kind (cpu, memory, io, pressure)\n\n"
    "# A figure is absent if the cgroup lacks its controller. The averages are percentages over 10 s.\n"
    "type Cgroup (path: string, id: int,\n"
    "  periods: ?int, throttledPeriods: ?int, throttledNs: ?int,\n"
    "  memoryBytes: ?int, memoryLimitBytes: ?int, oomKills: ?int,\n"
    "  readBytes: ?int, writeBytes: ?int, reads: ?int, writes: ?int,\n"
    "  cpuSomeNs: ?int, cpuFullNs: ?int, memorySomeNs: ?int, memoryFullNs: ?int,\n"
    "  ioSomeNs: ?int, ioFullNs: ?int,\n"
    "  cpuSomeAvg10: ?float, memorySomeAvg10: ?float, ioSomeAvg10: ?float)\n\n"
    "# Living cgroups, chosen by exact paths and by the patterns of io.perfd.GetCounts.\n"
    "method Get(paths: ?[]string, " NAMES_FILTER_IDL
    ", kinds: ?[]Kind) -> (timeNs: int, cgroups: []Cgroup)\n",
    (const struct method[]){{"Get", handle_get}, {0}},
};

static int start(struct daemon *daemon, struct reason *reason)
{
    struct controllers *controllers = daemon->controllers = malloc(sizeof *controllers);
    if (!controllers)
        return -ENOMEM;
    *controllers =
        (struct controllers){daemon, {daemon->workers, controllers}, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (engine_hierarchy_id(daemon->engine) == 0 &&
        !(controllers->v2_mount = strdup(engine_mount(daemon->engine))))
        return -ENOMEM;
    return server_add_interface(daemon->server, &interface, controllers);
}

static void stop(struct daemon *daemon)
{
    struct controllers *controllers = TAKE(daemon->controllers);
    if (!controllers)
        return;
    workers_drain(daemon->workers);
    if (controllers->has_mounts)
        context_mounts_close(&controllers->mounts);
    free(controllers->v2_mount);
    free(controllers);
}

const struct feature context_feature = {.start = start, .stop = stop};
