#include "daemon/jobs/cgroup.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/basics.h"

DEFINE_CLEANUP(FTS *, fts_close)

/* cgroupfs has no symbolic links, so only ".." could lead out of it. */
static int open_path(const char *mount, const char *path)
{
    AUTO(freep) char *full = NULL;
    if (asprintf(&full, "%s/%s/", mount, path) < 0)
        return -ENOMEM;
    if (strstr(full + strlen(mount), "/../"))
        return -ENOENT;
    int fd = open(full, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

static bool is_unit(const char *folder, const char *name)
{
    size_t size = strlen(name);
    return strncmp(folder, name, size) == 0 && (!folder[size] || strcmp(folder + size, ".service") == 0);
}

/* The path of the shallowest match, so that the host's unit wins over one of the same name in a container. */
static int find_unit(const char *mount, const char *name, char **path, struct reason *reason)
{
    AUTO(fts_closep)
    FTS *walk =
        fts_open((char *[]){(char *)mount, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    if (!walk)
        return reason_set(reason, negative_errno(), "cannot read %s: %m", mount);
    AUTO(freep) char *found = NULL;
    int depth = INT_MAX, r = reason_set(reason, -ENOENT, "there is no cgroup or unit \"%s\"", name);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_D || entry->fts_level == 0 || entry->fts_level > depth ||
            !is_unit(entry->fts_name, name))
            continue;
        const char *candidate = entry->fts_path + strlen(mount);
        if (entry->fts_level == depth) {
            r = reason_set(reason, -ENOTUNIQ, "\"%s\" could be %s or %s: give its path", name, found,
                           candidate);
            continue;
        }
        free(found);
        found = strdup(candidate);
        if (!found)
            return reason_set(reason, -ENOMEM, "%m");
        depth = entry->fts_level;
        r = 0;
    }
    if (r == 0)
        *path = TAKE(found);
    return r;
}

static int open_name(const char *mount, const char *name, struct reason *reason)
{
    int fd = open_path(mount, name);
    if (fd == -ENOENT && !strchr(name, '/')) {
        AUTO(freep) char *path = NULL;
        int r = find_unit(mount, name, &path, reason);
        if (r < 0)
            return r;
        fd = open_path(mount, path);
    }
    if (fd == -ENOENT || fd == -ENOTDIR)
        return reason_set(reason, fd, "there is no cgroup \"%s\" in %s", name, mount);
    return fd < 0 ? reason_set(reason, fd, "cannot open cgroup \"%s\": %m", name) : fd;
}

int job_cgroup_resolve(struct job_cgroup *cgroup, const char *mount, struct reason *reason)
{
    if (cgroup->fd < 0)
        cgroup->fd = open_name(mount, cgroup->path, reason);
    if (cgroup->fd < 0)
        return cgroup->fd;

    char link[64], folder[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", cgroup->fd);
    struct stat status, root;
    if (fstat(cgroup->fd, &status) < 0 || stat(mount, &root) < 0 ||
        readlink(link, folder, sizeof folder - 1) < 0)
        return reason_set(reason, negative_errno(), "cannot examine the cgroup: %m");
    if (status.st_dev != root.st_dev || !S_ISDIR(status.st_mode))
        return reason_set(reason, -EXDEV, "%s is not a cgroup of the hierarchy at %s", folder, mount);

    /* A client may have the hierarchy mounted elsewhere; its own path is then the best name that there is. */
    const char *path = strncmp(folder, mount, strlen(mount)) == 0 ? folder + strlen(mount) : folder;
    free(cgroup->path);
    cgroup->path = strdup(*path ? path : "/");
    cgroup->id = status.st_ino;
    return cgroup->path ? 0 : reason_set(reason, -ENOMEM, "%m");
}

int job_cgroup_open_for_perf(const struct job_cgroup *cgroup, const char *v1_mount, struct reason *reason)
{
    int fd = v1_mount ? open_path(v1_mount, cgroup->path) : fcntl(cgroup->fd, F_DUPFD_CLOEXEC, 0);
    if (fd == -ENOENT)
        return reason_set(
            reason, -EXDEV,
            "this host's perf events know only the cgroups in %s, and %s is not there: name its "
            "processes with -p, or use perfctl profile",
            v1_mount, cgroup->path);
    return fd < 0 ? reason_set(reason, v1_mount ? fd : negative_errno(), "cannot open cgroup %s: %m",
                               cgroup->path)
                  : fd;
}

bool job_cgroup_is_removed(const struct job_cgroup *cgroup)
{
    return faccessat(cgroup->fd, "cgroup.procs", F_OK, 0) < 0 && errno == ENOENT;
}

void job_cgroup_release(struct job_cgroup *cgroup)
{
    closep(&cgroup->fd);
    free(TAKE(cgroup->path));
}
