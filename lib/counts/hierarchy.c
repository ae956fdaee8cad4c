#include "lib/counts/hierarchy.h"

#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

/* `options` is a comma list such as "cpu,cpuacct" or "rw,name=systemd". */
static bool lists(char *options, const char *wanted)
{
    char named[128];
    snprintf(named, sizeof named, "name=%s", wanted);
    struct mntent entry = {.mnt_opts = options};
    return hasmntopt(&entry, wanted) || hasmntopt(&entry, named);
}

static int find_v1_id(const char *wanted)
{
    AUTO(buffer_release) struct buffer contents = {0};
    int r = file_read(AT_FDCWD, "/proc/self/cgroup", SIZE_MAX, &contents);
    if (r < 0)
        return r;
    for (char *rest = contents.data, *line; (line = strsep(&rest, "\n"));) {
        const char *id = strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (controllers && lists(controllers, wanted))
            return (int)strtol(id, NULL, 10);
    }
    return -ENOENT;
}

DEFINE_CLEANUP(FILE *, endmntent)

/* Of several mounts, takes the one nearest to the hierarchy's root, whose id is the lowest. */
static int find_mount(const char *wanted, struct hierarchy *hierarchy)
{
    bool v2 = strcasecmp(wanted, "v2") == 0;
    struct hierarchy found = {.id = v2 ? 0 : find_v1_id(wanted)};
    if (found.id < 0)
        return found.id;
    AUTO(endmntentp) FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return negative_errno();

    struct mntent entry;
    struct stat status;
    char line[8192];
    while (getmntent_r(mounts, &entry, line, sizeof line)) {
        if (strcmp(entry.mnt_type, v2 ? "cgroup2" : "cgroup") != 0 || (!v2 && !lists(entry.mnt_opts, wanted)))
            continue;
        /* A mount that another has covered shows the other's files. */
        struct statfs system;
        if (statfs(entry.mnt_dir, &system) < 0 ||
            system.f_type != (v2 ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC))
            continue;
        if (stat(entry.mnt_dir, &status) < 0 || (found.mount && status.st_ino >= found.root_id))
            continue;
        free(found.mount);
        found.mount = strdup(entry.mnt_dir);
        found.root_id = status.st_ino;
        if (!found.mount)
            return -ENOMEM;
    }
    if (!found.mount)
        return -ENOENT;
    *hierarchy = found;
    return 0;
}

int hierarchy_find(const char *wanted, struct hierarchy *hierarchy, struct reason *reason)
{
    static const char *const choices[] = {"v2", "systemd", "perf_event"};
    int r = wanted ? find_mount(wanted, hierarchy) : -ENOENT;
    for (size_t i = 0; !wanted && r == -ENOENT && i < ARRAY_SIZE(choices); i++)
        r = find_mount(choices[i], hierarchy);
    if (r == -ENOENT)
        return reason_set(reason, r, "no cgroup hierarchy \"%s\" is mounted", wanted ?: "v2");
    return r < 0 ? reason_set(reason, r, "cannot find the cgroup hierarchy: %m") : 0;
}

void hierarchy_release(struct hierarchy *hierarchy)
{
    free(TAKE(hierarchy->mount));
}
