/*
 * A workload with known symbols and counts.
 *
 *   sampled burn MS            main > outer > burn, for that much CPU time
 *   sampled serve              answers each line "MS" on stdin by burning in a second thread, named "burner"
 *   sampled children N PAGES   forks N children, four at a time, that each fault in PAGES pages and yield
 * between
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((noinline)) static void burn(long ms)
{
    for (long end = cpu_ms() + ms; cpu_ms() < end;)
        for (unsigned long i = 0; i < 200000; i++)
            sink += i;
}

__attribute__((noinline)) static void outer(long ms)
{
    burn(ms);
    sink++;
}

static void *serve(void *unused)
{
    pthread_setname_np(pthread_self(), "burner");
    char line[32];
    while (printf("%d\n", gettid()), fflush(stdout), fgets(line, sizeof line, stdin))
        outer(strtol(line, NULL, 10));
    return NULL;
}

static void fault(long pages)
{
    size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++) {
        memory[i * page] = 1;
        if (i % 100 == 0)
            sched_yield();
    }
}

static void fork_children(long n_children, long pages)
{
    for (long i = 0; i < n_children; i++) {
        if (i >= 4)
            wait(NULL);
        if (fork() == 0) {
            fault(pages);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc == 3 && strcmp(argv[1], "burn") == 0)
        outer(strtol(argv[2], NULL, 10));
    else if (argc == 4 && strcmp(argv[1], "children") == 0)
        fork_children(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
    else if (argc == 2 && strcmp(argv[1], "serve") == 0 && pthread_create(&thread, NULL, serve, NULL) == 0)
        pthread_join(thread, NULL);
    else
        return 2;
    return 0;
}
