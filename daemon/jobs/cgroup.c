#include "daemon/jobs/cgroup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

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

/* The shallowest match, so that the host's unit wins over one of the same name in a container. */
static int open_unit(const char *mount, const struct snapshot *snapshot, const char *name,
                     struct reason *reason)
{
    const struct cgroup_identity *found = NULL, *rival = NULL;
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->n_rows; row++) {
        const struct cgroup_identity *cgroup = row->cgroup;
        if (row->removed_ns || (found && cgroup->depth > found->depth) ||
            !is_unit(strrchr(cgroup->path, '/') + 1, name))
            continue;
        rival = found && cgroup->depth == found->depth ? found : NULL;
        found = cgroup;
    }
    if (rival)
        return reason_set(reason, -ENOTUNIQ, "\"%s\" could be %s or %s: give its path", name, rival->path,
                          found->path);
    int fd = found ? open_path(mount, found->path) : -ENOENT;
    if (fd == -ENOENT)
        return reason_set(reason, fd, "there is no cgroup or unit \"%s\"", name);
    return fd < 0 ? reason_set(reason, fd, "cannot open cgroup %s: %m", found->path) : fd;
}

bool job_cgroup_may_name_unit(const char *path)
{
    return path && !strchr(path, '/');
}

static int open_name(const char *mount, const struct snapshot *snapshot, const char *name,
                     struct reason *reason)
{
    int fd = open_path(mount, name);
    if (fd == -ENOENT && job_cgroup_may_name_unit(name))
        return open_unit(mount, snapshot, name, reason);
    if (fd == -ENOENT || fd == -ENOTDIR)
        return reason_set(reason, fd, "there is no cgroup \"%s\" in %s", name, mount);
    return fd < 0 ? reason_set(reason, fd, "cannot open cgroup \"%s\": %m", name) : fd;
}

int job_cgroup_resolve(struct job_cgroup *cgroup, const char *mount, const struct snapshot *snapshot,
                       struct reason *reason)
{
    if (cgroup->fd < 0)
        cgroup->fd = open_name(mount, snapshot, cgroup->path, reason);
    if (cgroup->fd < 0)
        return cgroup->fd;

    char folder[PATH_MAX] = "";
    struct stat status, root;
    if (fstat(cgroup->fd, &status) < 0 || stat(mount, &root) < 0 ||
        readlink(file_path_of_fd(cgroup->fd).text, folder, sizeof folder - 1) < 0)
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
