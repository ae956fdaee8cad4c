#include "lib/events/tracefs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "lib/base/basics.h"

#define MOUNT_POINT "/sys/kernel/tracing"

static int mount_detached(void)
{
    AUTO(closep) int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return negative_errno();
    int fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int tracefs_root_open(bool writable, struct reason *reason)
{
    AUTO(closep) int fd = open(MOUNT_POINT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs about;
    if (fd >= 0 && fstatfs(fd, &about) == 0 && about.f_type == TRACEFS_MAGIC &&
        !(writable && (about.f_flags & ST_RDONLY)) && faccessat(fd, "events", X_OK, AT_EACCESS) == 0)
        return take_fd(&fd);

    int r = mount_detached();
    if (r == -ENODEV)
        return reason_set(reason, r, "this kernel has no tracefs");
    if (r < 0)
        return reason_set(reason, r,
                          "there is no %s tracefs at " MOUNT_POINT ", and mounting one, which needs "
                          "CAP_SYS_ADMIN, failed: %m",
                          writable ? "writable" : "readable");
    return r;
}
