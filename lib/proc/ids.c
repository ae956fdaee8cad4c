#include "lib/proc/ids.h"

#include "lib/base/basics.h"
#include "lib/base/file.h"

/* The first number after `key`, and whether others follow on its line. */
static pid_t read_id(const char *path, const char *key, bool *several)
{
    AUTO(buffer_release) struct buffer text = {0};
    int r = file_read(AT_FDCWD, path, 1 << 20, &text);
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;
    const char *line = strstr(text.data, key);
    if (!line)
        return -EBADF;
    char *end;
    long id = strtol(line + strlen(key), &end, 10);
    if (several)
        *several = *end != '\n';
    return id > 0 ? (pid_t)id : -ESRCH;
}

static pid_t read_status(pid_t pid, const char *key, bool *several)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return read_id(path, key, several);
}

pid_t proc_pid_of_thread(pid_t tid)
{
    return read_status(tid, "\nTgid:", NULL);
}

pid_t proc_pid_of_pidfd(int pidfd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", pidfd);
    return read_id(path, "\nPid:", NULL);
}

bool proc_shares_pid_namespace(pid_t pid)
{
    bool nested = false;
    pid_t id = read_status(pid, "\nNSpid:", &nested);
    return id == -EBADF || (id > 0 && !nested); /* a kernel without pid namespaces has no such line */
}
