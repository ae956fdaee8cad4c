#include "cli/record/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/usage.h"
#include "lib/base/basics.h"
#include "lib/base/clock.h"

#define NS_PER_CS (NS_PER_S / 100)

static int open_draft(struct record_files *files)
{
    AUTO(freep) char *draft = NULL;
    if (asprintf(&draft, "%s.new-XXXXXX", files->path) < 0)
        return -1;
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd >= 0)
        files->draft = TAKE(draft);
    return fd;
}

int record_files_open(struct record_files *files)
{
    closep(&files->fd);
    bool is_stdout = strcmp(files->path, "-") == 0;
    struct stat status;
    bool exists = is_stdout || stat(files->path, &status) == 0;
    files->piped = is_stdout || (exists && !S_ISREG(status.st_mode));

    if (is_stdout)
        files->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (exists && !files->piped && status.st_size > 0)
        files->fd = open_draft(files);
    else
        files->fd = open(files->path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0600);
    if (files->fd < 0)
        return -complain("cannot create %s: %m", files->path);
    if (isatty(files->fd))
        return -complain("a recording is no text for a terminal: give -o a file, or pipe it to perf");
    files->created = !exists;
    return 0;
}

int record_files_commit(struct record_files *files)
{
    files->created = false;
    if (!files->draft)
        return 0;
    AUTO(freep) char *old = NULL;
    if (asprintf(&old, "%s.old", files->path) < 0)
        return -complain("out of memory");
    /* Renaming over a file makes ext4 write the renamed one out first. */
    unlink(old);
    if (rename(files->path, old) < 0 && errno != ENOENT)
        return -complain("cannot keep %s as %s: %m", files->path, old);
    if (rename(files->draft, files->path) < 0)
        return -complain("cannot create %s: %m", files->path);
    free(TAKE(files->draft));
    return 0;
}

/* As in perf, the local time in hundredths of a second. It moves on where it would repeat a name. */
static char *next_dump_name(struct record_files *files)
{
    uint64_t stamp_cs = clock_ns(CLOCK_REALTIME) / NS_PER_CS;
    for (stamp_cs = MAX(stamp_cs, files->last_stamp_cs + 1);; stamp_cs++) {
        char date[32], *name;
        strftime(date, sizeof date, "%Y%m%d%H%M%S", localtime(&(time_t){(time_t)(stamp_cs / 100)}));
        if (asprintf(&name, "%s.%s%02u", files->path, date, (unsigned)(stamp_cs % 100)) < 0)
            return NULL;
        files->last_stamp_cs = stamp_cs;
        if (access(name, F_OK) < 0)
            return name;
        free(name);
    }
}

const char *record_files_dump(struct record_files *files)
{
    AUTO(freep) char *name = next_dump_name(files);
    if (!name || array_reserve(&files->dumps, &files->dumps_capacity, files->n_dumps + 1, sizeof name) < 0 ||
        rename(files->path, name) < 0) {
        complain("cannot rename %s: %m", files->path);
        return NULL;
    }
    /* Without a cap, only the newest name is kept. */
    if (files->n_dumps >= MAX(files->max_dumps, 1)) {
        if (files->max_dumps && unlink(files->dumps[0]) < 0 && errno != ENOENT)
            complain("cannot remove %s: %m", files->dumps[0]);
        free(files->dumps[0]);
        memmove(files->dumps, files->dumps + 1, --files->n_dumps * sizeof name);
    }
    return files->dumps[files->n_dumps++] = TAKE(name);
}

void record_files_release(struct record_files *files)
{
    if (files->draft || files->created)
        unlink(files->draft ?: files->path);
    free(TAKE(files->draft));
    closep(&files->fd);
    while (files->n_dumps > 0)
        free(files->dumps[--files->n_dumps]);
    free(TAKE(files->dumps));
}
