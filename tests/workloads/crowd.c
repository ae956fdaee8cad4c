/* crowd MS: a process in each cgroup below the current folder wakes at this interval, until input ends. */

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static useconds_t interval_us;

static int populate(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    if (kind != FTW_D || place->level == 0)
        return 0;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            usleep(interval_us);
    }
    int folder = open(path, O_PATH), fd = openat(folder, "cgroup.procs", O_WRONLY);
    if (child < 0 || fd < 0 || dprintf(fd, "%d", child) < 0)
        err(1, "%s", path);
    close(fd);
    close(folder);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: crowd MS");
    interval_us = (useconds_t)strtol(argv[1], NULL, 10) * 1000;
    if (nftw(".", populate, 16, FTW_PHYS) < 0)
        err(1, "cannot walk the cgroups");
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        ;
    return 0;
}
