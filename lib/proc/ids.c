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

static int visit_ids(const char *folder, int (*visit)(pid_t id, void *context), void *context)
{
    AUTO(closedirp) DIR *entries = opendir(folder);
    if (!entries)
        return negative_errno();
    int r = 0;
    for (struct dirent *entry; r >= 0 && (entry = readdir(entries));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            r = visit(id, context);
    }
    return r;
}

int proc_visit_processes(int (*visit)(pid_t id, void *context), void *context)
{
    return visit_ids("/proc", visit, context);
}

int proc_visit_threads(pid_t pid, int (*visit)(pid_t id, void *context), void *context)
{
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    return visit_ids(folder, visit, context);
}
