#include "lib/symbols/rooted.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

/* The kernel gives up on a confined walk if any rename or mount on the host races with it. */
#define TRIES 8

int rooted_find_root(pid_t tid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/root", tid);
    int fd = open(tid ? path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int rooted_find_mapped(pid_t tid, uint64_t start, uint64_t end)
{
    char path[80];
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, start, end);
    int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int rooted_find(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    for (int i = 0; i < TRIES; i++) {
        int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN)
            return fd < 0 ? negative_errno() : fd;
    }
    return -EAGAIN;
}

int rooted_open(int path_fd)
{
    struct stat status;
    if (fstat(path_fd, &status) < 0)
        return negative_errno();
    if (!S_ISREG(status.st_mode))
        return -ENOEXEC;
    /* Without O_NONBLOCK, a lease on the file would hold up the caller. */
    int fd = open(file_path_of_fd(path_fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? negative_errno() : fd;
}
