#include "lib/trace/tids.h"

#include <fts.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

#define LIST_SIZE_MAX (64U << 20)

DEFINE_CLEANUP(FTS *, fts_close)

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

int tids_read_tree(struct tids *tids, int folder, const char *file)
{
    char top[32];
    snprintf(top, sizeof top, "/proc/self/fd/%d/.", folder);
    AUTO(fts_closep)
    FTS *walk = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!walk)
        return negative_errno();
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        int error =
            strcmp(entry->fts_name, file) == 0 && entry->fts_info != FTS_D && entry->fts_info != FTS_DP
                ? tids_read(tids, AT_FDCWD, entry->fts_path)
                : 0;
        if (error && error != -ENOENT && error != -ENODEV) /* removed meanwhile */
            return error;
    }
    return 0;
}

int tids_read_process(struct tids *tids, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    AUTO(closedirp) DIR *folder = opendir(path);
    int error = folder ? 0 : negative_errno();
    for (const struct dirent *entry; !error && (entry = readdir(folder));)
        error = add_text(tids, entry->d_name);
    return error;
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
