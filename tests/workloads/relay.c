/*
 * relay CPU FOLDER...: one process in each cgroup, all on one CPU, pass a byte around a ring of pipes. For
 * each line of input it prints the time of one switch in ns: the tenth percentile of many batches.
 */

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 101
#define SWITCHES_PER_BATCH 500

static void join(const char *folder)
{
    int directory = open(folder, O_PATH), fd = openat(directory, "cgroup.procs", O_WRONLY);
    if (fd < 0 || write(fd, "0", 1) != 1)
        err(1, "%s", folder);
    close(fd);
    close(directory);
}

static double time_batch(int in, int out, int members)
{
    int laps = SWITCHES_PER_BATCH / members + 1;
    struct timespec start, end;
    char byte = 0;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < laps; i++)
        if (write(out, &byte, 1) != 1 || read(in, &byte, 1) != 1)
            err(1, "pipe");
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / laps /
           members;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Returns the end from which the new member's bytes are read. */
static int add_member(const char *folder, int in, int head)
{
    int link[2];
    if (pipe(link) < 0)
        err(1, "pipe");
    if (fork() == 0) {
        close(head);
        join(folder);
        for (char byte; read(in, &byte, 1) == 1 && write(link[1], &byte, 1) == 1;)
            ;
        _exit(0);
    }
    close(in);
    close(link[1]);
    return link[0];
}

int main(int argc, char **argv)
{
    int head[2];
    if (argc < 4 || pipe(head) < 0)
        errx(2, "usage: relay CPU FOLDER FOLDER...");
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(strtol(argv[1], NULL, 10), &set);
    sched_setaffinity(0, sizeof set, &set);
    /* Without preemption on wake-up, each pass of the byte is exactly one switch. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    join(argv[2]);
    int tail = head[0];
    for (int i = 3; i < argc; i++)
        tail = add_member(argv[i], tail, head[1]);

    for (char line[16]; fgets(line, sizeof line, stdin);) {
        double times[BATCHES];
        for (int i = 0; i < BATCHES; i++)
            times[i] = time_batch(tail, head[1], argc - 2);
        qsort(times, BATCHES, sizeof *times, compare);
        printf("%.1f\n", times[BATCHES / 10]);
        fflush(stdout);
    }
    close(head[1]);
    while (wait(NULL) > 0)
        ;
    return 0;
}
