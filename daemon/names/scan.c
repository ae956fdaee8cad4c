#include "daemon/names/scan.h"

#include <limits.h>
#include <sys/inotify.h>

#include "lib/base/file.h"

#define ARRIVALS (IN_CREATE | IN_MOVED_TO | IN_ONESHOT | IN_ONLYDIR)
#define DEPARTURE (IN_DELETE_SELF | IN_MOVE_SELF)
#define DOCKER_CONFIG_MAX (4 << 20)

/* A folder that does not exist yet is awaited in its nearest ancestor. */
static void watch_folder(struct scan *scan, const char *folder)
{
    char path[PATH_MAX];
    size_t full = (size_t)snprintf(path, sizeof path, "%s", folder);
    char *slash = NULL;
    while (inotify_add_watch(scan->inotify, path[0] ? path : "/", ARRIVALS | DEPARTURE) < 0) {
        if (errno != ENOENT || full >= sizeof path || !(slash = strrchr(path, '/'))) {
            scan->unwatched = true;
            return;
        }
        *slash = '\0';
    }
    /* What was missing may have come before the watch did. */
    while (slash) {
        *slash = '/';
        slash = strlen(path) < full ? strchr(path, '\0') : NULL;
        if (inotify_add_watch(scan->inotify, path, ARRIVALS | DEPARTURE) < 0)
            break;
    }
}

static int read_docker(struct scan *scan, const char *id, struct name_record **record)
{
    char path[PATH_MAX];
    int size = snprintf(path, sizeof path, "%s/%s/config.v2.json", scan->folders[SCAN_DOCKER], id);
    if (strlen(id) != CONTAINER_ID_SIZE || size >= PATH_MAX)
        return -EINVAL;
    if (map_get(scan->known, id, CONTAINER_ID_SIZE) || map_get(&scan->seen, id, CONTAINER_ID_SIZE))
        return -EEXIST;

    /* Docker makes the folder first, and the file a moment later. */
    char *slash = strrchr(path, '/');
    *slash = '\0';
    if (inotify_add_watch(scan->inotify, path, ARRIVALS | IN_CLOSE_WRITE) < 0 && errno != ENOENT &&
        errno != ENOTDIR)
        scan->unwatched = true;
    *slash = '/';
    AUTO(buffer_release) struct buffer config = {0};
    int r = file_read(AT_FDCWD, path, DOCKER_CONFIG_MAX, &config);
    if (r < 0 && r != -ENOENT)
        reason_format(&scan->trouble, r, "cannot read %s: %m", path);
    return r ?: name_record_from_docker(id, config.data, record);
}

static void take_entry(struct scan *scan, enum scan_folder folder, const char *name)
{
    struct name_record *record = NULL;
    int r = folder == SCAN_PODS   ? name_record_from_pod(name, &record)
            : folder == SCAN_LOGS ? name_record_from_log(name, &record)
                                  : read_docker(scan, name, &record);
    const char *key = record ? record->key : name;
    if ((r < 0 && r != -EEXIST) || map_get(&scan->seen, key, strlen(key)) ||
        map_put(&scan->seen, key, strlen(key), record) < 0)
        free(record);
}

void scan_run(struct scan *scan)
{
    for (enum scan_folder folder = 0; folder < SCAN_FOLDERS; folder++) {
        const char *path = scan->folders[folder];
        if (!path)
            continue;
        watch_folder(scan, path);
        AUTO(closedirp) DIR *dir = opendir(path);
        if (!dir && errno != ENOENT)
            reason_format(&scan->trouble, -errno, "cannot list %s: %m", path);
        for (struct dirent *entry; dir && (entry = readdir(dir));)
            take_entry(scan, folder, entry->d_name);
    }
}
