#include "daemon/names/names.h"

#include <sys/inotify.h>

#include "daemon/daemon.h"
#include "daemon/log.h"
#include "daemon/names/scan.h"
#include "daemon/stash.h"
#include "daemon/workers.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/config/config.h"

#define GONE_MAX 8192 /* names kept after they left the disk, for cgroups that nobody has asked about yet */
#define STORED_NAME "names"
#define SCAN_GAP_NS (100 * NS_PER_MS)
#define UNWATCHED_GAP_NS (10 * NS_PER_S)

struct settings {
    char *folders[SCAN_FOLDERS];
};

struct names {
    struct daemon *daemon;
    struct map records; /* by key, those seen least recently first; the worker reads it during a scan */
    uint64_t generation;
    int stored; /* the stash, or negative */
    struct event *changed, *timer;
    struct scan scan;
    struct work work;
    bool scanning, stale, stopping;
    uint64_t scanned_ns;
    struct reason logged;
};

/* What cgroup_identity.names points to. */
struct block {
    struct cgroup_names names;
    uint64_t generation; /* UINT64_MAX once nothing more can arrive */
    char text[];
};

static const struct {
    const char *member;
    size_t offset;
} fields[] = {
    {"unit", offsetof(struct cgroup_names, unit)},
    {"slice", offsetof(struct cgroup_names, slice)},
    {"containerId", offsetof(struct cgroup_names, container_id)},
    {"container", offsetof(struct cgroup_names, container)},
    {"podUid", offsetof(struct cgroup_names, pod_uid)},
    {"pod", offsetof(struct cgroup_names, pod)},
    {"namespace", offsetof(struct cgroup_names, namespace)},
};

static const char **field(struct cgroup_names *names, size_t index)
{
    return (const char **)((char *)names + fields[index].offset);
}

static struct block *make_block(struct cgroup_names found)
{
    AUTO(buffer_release) struct buffer text = {0};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (*field(&found, i)) {
            buffer_add_text(&text, ",\"");
            buffer_add_text(&text, fields[i].member);
            buffer_add_text(&text, "\":");
            text_add_json(&text, *field(&found, i));
        }
    size_t size = text.size + 1;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        size += *field(&found, i) ? strlen(*field(&found, i)) + 1 : 0;
    struct block *block = buffer_string(&text) ? calloc(1, sizeof *block + size) : NULL;
    if (!block)
        return NULL;

    block->names = (struct cgroup_names){.json = block->text, .json_size = text.size};
    char *end = mempcpy(block->text, text.data, text.size + 1);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (*field(&found, i)) {
            *field(&block->names, i) = end;
            end = mempcpy(end, *field(&found, i), strlen(*field(&found, i)) + 1);
        }
    return block;
}

/* Fills the gaps in `found`, and says whether it filled any. */
static bool look_up(const struct names *names, const char *key, struct cgroup_names *found)
{
    const struct name_record *record = key ? map_get(&names->records, key, strlen(key)) : NULL;
    bool container = record && record->container && !found->container,
         pod = record && record->pod && !found->pod;
    if (container)
        found->container = record->container;
    if (pod) {
        found->pod = record->pod;
        found->namespace = record->namespace;
    }
    return container || pod;
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

static const struct cgroup_names *find_names(struct names *names, struct cgroup_identity *cgroup)
{
    struct block *block = (struct block *)cgroup->names;
    struct path_names path;
    struct cgroup_names found;
    if (block)
        found = block->names;
    else {
        names_from_path(cgroup->text, &path);
        found = (struct cgroup_names){unless_empty(path.unit), unless_empty(path.slice),
                                      unless_empty(path.container_id), .pod_uid = unless_empty(path.pod_uid)};
    }
    bool learnt = look_up(names, found.pod_uid, &found);
    learnt |= look_up(names, found.container_id, &found);
    bool complete = (!found.container_id || found.container) && (!found.pod_uid || found.pod);
    if (learnt || !block) {
        block = make_block(found);
        if (!block)
            return cgroup_identity_names(cgroup);
        block->names.former = cgroup->names;
        cgroup->names = &block->names;
    }
    block->generation = complete ? UINT64_MAX : names->generation;
    return cgroup->names;
}

const struct cgroup_names *names_get(struct names *names, struct cgroup_identity *cgroup)
{
    const struct block *block = (const struct block *)cgroup->names;
    return block && block->generation >= names->generation ? &block->names : find_names(names, cgroup);
}

void names_get_all(struct names *names, const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->n_rows; i++)
        names_get(names, snapshot->rows[i].cgroup);
}

uint64_t names_generation(const struct names *names)
{
    return names->generation;
}

static int check_folder(const char *value, struct reason *reason)
{
    return !*value || *value == '/' ? 0
                                    : reason_set(reason, -EINVAL, "\"%s\" is not an absolute path", value);
}

static const struct config_section section = {
    "Names",
    sizeof(struct settings),
    (const struct config_key[]){
        {"PodLogs", CONFIG_STRING, offsetof(struct settings, folders[SCAN_PODS]), "/var/log/pods",
         "The kubelet's folder of pod logs, whose listing gives the names of pods and namespaces. Empty for "
         "none.",
         .check = check_folder},
        {"ContainerLogs", CONFIG_STRING, offsetof(struct settings, folders[SCAN_LOGS]), "/var/log/containers",
         "The kubelet's folder of links to container logs, whose listing gives the names of containers. "
         "Empty for none.",
         .check = check_folder},
        {"DockerContainers", CONFIG_STRING, offsetof(struct settings, folders[SCAN_DOCKER]),
         "/var/lib/docker/containers",
         "Docker's folder of containers. Only their names are taken. Empty for none.", .check = check_folder},
        {0},
    },
};

static void prepare_scan(struct names *names)
{
    const struct settings *settings = config_get(names->daemon->config, &section);
    for (size_t i = 0; i < SCAN_FOLDERS; i++)
        names->scan.folders[i] = settings->folders[i] ? strdup(settings->folders[i]) : NULL;
    names->scan.unwatched = false;
    names->scan.trouble.text[0] = '\0';
    names->scanning = true;
    names->stale = false;
}

static void run_scan(void *context)
{
    scan_run(&((struct names *)context)->scan);
}

static void merge_scan(struct names *names)
{
    for (struct map_entry *entry = names->scan.seen.head; entry; entry = map_next(entry)) {
        struct name_record *fresh = map_value(entry);
        size_t size = fresh ? strlen(fresh->key) : CONTAINER_ID_SIZE;
        struct name_record *old = map_remove(&names->records, map_key(entry), size);
        /* The kubelet's name for a container says more than Docker's. */
        bool better = fresh && (!old || (fresh->pod && !old->pod));
        names->generation += better;
        free(better ? old : fresh);
        if (map_put(&names->records, map_key(entry), size, better ? fresh : old) < 0)
            free(better ? fresh : old);
    }
    while (map_size(&names->records) > map_size(&names->scan.seen) + GONE_MAX) {
        struct name_record *oldest = map_value(names->records.head);
        free(map_remove(&names->records, oldest->key, strlen(oldest->key)));
    }
    map_clear(&names->scan.seen, NULL);
}

/* A removed cgroup is still listed after a restart, when its names may have left the disk. */
static void store_records(const struct names *names)
{
    AUTO(buffer_release) struct buffer bytes = {0};
    for (struct map_entry *entry = names->records.head; entry; entry = map_next(entry))
        name_record_write(map_value(entry), &bytes);
    stash_write(names->stored, STORED_NAME, &bytes);
}

static void adopt_records(struct names *names)
{
    AUTO(buffer_release) struct buffer bytes = {0};
    names->stored = stash_open(names->daemon, STORED_NAME, &bytes);
    struct name_record *record;
    for (const char *at = bytes.data; at && name_record_read(&at, bytes.data + bytes.size, &record) == 0;)
        if (map_put(&names->records, record->key, strlen(record->key), record) < 0)
            free(record);
}

static void scan_after(struct names *names, uint64_t gap_ns)
{
    uint64_t passed_ns = clock_ns(CLOCK_MONOTONIC) - names->scanned_ns;
    struct timeval delay = clock_timeval(gap_ns - MIN(gap_ns, passed_ns));
    if (!names->scanning && !names->stopping)
        evtimer_add(names->timer, &delay);
}

static void finish_scan(void *context)
{
    struct names *names = context;
    uint64_t generation = names->generation;
    merge_scan(names);
    if (names->stored >= 0 && names->generation != generation)
        store_records(names);
    for (size_t i = 0; i < SCAN_FOLDERS; i++)
        free(TAKE(names->scan.folders[i]));
    if (names->scan.trouble.text[0] && strcmp(names->scan.trouble.text, names->logged.text) != 0)
        log_warning("%s; the names in it are missing (see [Names] in perfd.conf)", names->scan.trouble.text);
    names->logged = names->scan.trouble;
    names->scanning = false;
    if (names->stale || names->scan.unwatched)
        scan_after(names, names->stale ? SCAN_GAP_NS : UNWATCHED_GAP_NS);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct names *names = context;
    prepare_scan(names);
    names->scanned_ns = clock_ns(CLOCK_MONOTONIC);
    workers_submit(names->daemon->workers, &names->work);
}

static int names_reload(struct daemon *daemon, struct reason *reason)
{
    daemon->names->stale = true;
    scan_after(daemon->names, SCAN_GAP_NS);
    return 0;
}

static void on_change(evutil_socket_t fd, short what, void *context)
{
    char notices[4096];
    if (read(fd, notices, sizeof notices) > 0)
        names_reload(context, NULL);
}

static int names_start(struct daemon *daemon, struct reason *reason)
{
    struct names *names = daemon->names = calloc(1, sizeof *names);
    if (!names)
        return reason_set(reason, -ENOMEM, "%m");
    names->daemon = daemon;
    adopt_records(names);
    names->work = (struct work){run_scan, finish_scan, names};
    names->scan.known = &names->records;
    names->scan.inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    names->timer = evtimer_new(daemon->base, on_timer, names);
    names->changed = event_new(daemon->base, names->scan.inotify, EV_READ | EV_PERSIST, on_change, daemon);
    if (!names->timer || !names->changed || (names->scan.inotify >= 0 && event_add(names->changed, NULL) < 0))
        return reason_set(reason, -ENOMEM, "%m");
    prepare_scan(names);
    run_scan(names);
    finish_scan(names);
    return 0;
}

static void names_stop(struct daemon *daemon)
{
    struct names *names = TAKE(daemon->names);
    if (!names)
        return;
    names->stopping = true;
    if (names->scanning)
        workers_drain(daemon->workers);
    if (names->changed)
        event_free(names->changed);
    if (names->timer)
        event_free(names->timer);
    closep(&names->scan.inotify);
    closep(&names->stored);
    map_clear(&names->records, free);
    free(names);
}

const struct feature names_feature = {&section, names_start, names_reload, .stop = names_stop};
