#include "lib/trace/tids.h"

#include <sys/stat.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/proc/ids.h"

#define LIST_SIZE_MAX (64U << 20)

void tids_release(struct tids *tids)
{
    free(tids->items);
    *tids = (struct tids){0};
}

int tids_add(struct tids *tids, pid_t tid)
{
    int error = array_reserve(&tids->items, &tids->capacity, tids->count + 1, sizeof tid);
    if (!error)
        tids->items[tids->count++] = tid;
    return error;
}

int tids_merge(struct tids *tids, const struct tids *more)
{
    int error = 0;
    for (size_t i = 0; !error && i < more->count; i++)
        error = tids_add(tids, more->items[i]);
    return error;
}

/* Passes over "no pid", and the 0 that stands for a thread of another namespace. */
static int add_text(struct tids *tids, const char *text)
{
    pid_t tid = (pid_t)strtol(text, NULL, 10);
    return tid > 0 ? tids_add(tids, tid) : 0;
}

int tids_read(struct tids *tids, int folder, const char *file)
{
    AUTO(buffer_release) struct buffer text = {0};
    int error = file_read(folder, file, LIST_SIZE_MAX, &text);
    for (char *rest = text.data, *line; !error && (line = strsep(&rest, "\n"));)
        error = add_text(tids, line);
    return error;
}

/* Only v2 says so. */
static bool is_unpopulated(int cgroup)
{
    AUTO(buffer_release) struct buffer events = {0};
    return file_read(cgroup, "cgroup.events", 4096, &events) == 0 && strstr(events.data, "populated 0");
}

static int read_subtree(struct tids *tids, int parent, const char *name, const char *file)
{
    AUTO(closep) int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    int error = tids_read(tids, fd, file);
    /* A folder with two links has none below it, and listing it would cost more than all the rest. */
    if (error || status.st_nlink == 2 || is_unpopulated(fd))
        return error;
    AUTO(closedirp) DIR *folder = fdopendir(fd);
    if (!folder)
        return negative_errno();
    take_fd(&fd);
    for (const struct dirent *entry; !error && (entry = readdir(folder));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            error = tids_read_tree(tids, dirfd(folder), entry->d_name, file);
    return error;
}

int tids_read_tree(struct tids *tids, int parent, const char *name, const char *file)
{
    int error = read_subtree(tids, parent, name, file);
    return error == -ENOENT || error == -ENODEV ? 0 : error; /* removed meanwhile */
}

static int add_visited(pid_t tid, void *tids)
{
    return tids_add(tids, tid);
}

int tids_read_process(struct tids *tids, pid_t pid)
{
    return proc_visit_threads(pid, add_visited, tids);
}

static int compare(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

void tids_subtract(struct tids *tids, struct tids *unwanted)
{
    if (unwanted->count == 0)
        return;
    qsort(unwanted->items, unwanted->count, sizeof(pid_t), compare);
    size_t kept = 0;
    for (size_t i = 0; i < tids->count; i++)
        if (!bsearch(&tids->items[i], unwanted->items, unwanted->count, sizeof(pid_t), compare))
            tids->items[kept++] = tids->items[i];
    tids->count = kept;
}

static bool is_running(pid_t tid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    AUTO(buffer_release) struct buffer status = {0};
    const char *name_end = file_read(AT_FDCWD, path, 4096, &status) ? NULL : strrchr(status.data, ')');
    return name_end && !strchr("ZX", name_end[2]);
}

void tids_keep_running(struct tids *tids)
{
    size_t kept = 0;
    for (size_t i = 0; i < tids->count; i++)
        if (is_running(tids->items[i]))
            tids->items[kept++] = tids->items[i];
    tids->count = kept;
}
