#include "daemon/socket/address.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/varlink/message.h"

#define IN_USE "another perfd is running on %s: stop it, or choose another --socket"

/* A socket that is bound but does not listen yet looks stale, so a lock tells a starting daemon from a dead
 * one. */
static int lock(struct address *address, const char *path, struct reason *reason)
{
    AUTO(freep) char *lock_path = NULL;
    if (asprintf(&lock_path, "%s.lock", path) < 0) {
        lock_path = NULL;
        return reason_set(reason, -ENOMEM, "%m");
    }
    struct stat status;
    do {
        closep(&address->lock_fd);
        address->lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (address->lock_fd < 0)
            return reason_set(reason, negative_errno(), "cannot create %s: %m", lock_path);
        if (flock(address->lock_fd, LOCK_EX | LOCK_NB) < 0 || fstat(address->lock_fd, &status) < 0)
            return errno == EWOULDBLOCK
                       ? reason_set(reason, -EADDRINUSE, IN_USE, path)
                       : reason_set(reason, negative_errno(), "cannot lock %s: %m", lock_path);
    } while (status.st_nlink == 0); /* its last owner removed it meanwhile */
    address->lock_path = TAKE(lock_path);
    return 0;
}

/* systemd holds no lock for a socket that it listens on, so only a refused connection proves one stale. */
static int remove_stale(const struct sockaddr_un *name, struct reason *reason)
{
    struct stat status;
    if (lstat(name->sun_path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return reason_set(reason, -EEXIST, "%s exists and is not a socket", name->sun_path);
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (connect(fd, (const struct sockaddr *)name, sizeof *name) == 0 || errno == EAGAIN))
        return reason_set(reason, -EADDRINUSE, IN_USE, name->sun_path);
    if (errno != ECONNREFUSED || unlink(name->sun_path) < 0)
        return reason_set(reason, negative_errno(), "cannot replace %s: %m", name->sun_path);
    return 0;
}

int address_claim(struct address *address, const char *path, struct reason *reason)
{
    struct sockaddr_un name;
    int r = varlink_address(path, &name, reason);
    if (r < 0)
        return r;
    struct sockaddr_un copy = name;
    const char *folder = dirname(copy.sun_path);
    if (mkdir(folder, 0755) == 0)
        chmod(folder, 0755); /* whatever the umask */
    if ((r = lock(address, path, reason)) < 0 || (r = remove_stale(&name, reason)) < 0)
        return r;

    address->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (address->fd < 0 || bind(address->fd, (struct sockaddr *)&name, sizeof name) < 0)
        return reason_set(reason, negative_errno(), "cannot create the socket %s: %m", path);
    address->path = strdup(path);
    if (!address->path || chmod(path, 0660) < 0)
        return reason_set(reason, negative_errno(), "cannot set the mode of %s: %m", path);
    const struct group *group = geteuid() == 0 ? getgrnam(VARLINK_GROUP) : NULL;
    if (group && lchown(path, (uid_t)-1, group->gr_gid) < 0)
        return reason_set(reason, negative_errno(), "cannot give %s to the group " VARLINK_GROUP ": %m",
                          path);
    return 0;
}

void address_release(struct address *address)
{
    if (address->path)
        unlink(address->path);
    if (address->lock_path)
        unlink(address->lock_path);
    closep(&address->fd);
    closep(&address->lock_fd);
    free(TAKE(address->path));
    free(TAKE(address->lock_path));
}
