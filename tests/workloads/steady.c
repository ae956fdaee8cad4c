/*
 * Does the same countable work every time.
 *
 *   steady touch PAGES          one page fault for each
 *   steady fork CHILDREN PAGES  short-lived children, four at a time
 *   steady loop MILLIONS        of rounds of a small loop
 *   steady obey                 prints its tid; then for each line, touches that many pages and answers
 *   steady thread               obeys in a second thread, and outlives it
 */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN_AT_ONCE 4

static void touch(long pages)
{
    size_t page = (size_t)getpagesize(), size = (size_t)pages * page;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        exit(EXIT_FAILURE);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += page)
        ((volatile char *)memory)[at] = 1;
    munmap(memory, size);
}

static void run_children(long children, long pages)
{
    for (long i = 0; i < children; i++) {
        if (i >= CHILDREN_AT_ONCE)
            wait(NULL);
        pid_t pid = fork();
        if (pid < 0)
            exit(EXIT_FAILURE);
        if (pid == 0) {
            touch(pages);
            _exit(EXIT_SUCCESS);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

static void *obey(void *unused)
{
    setlinebuf(stdout);
    printf("%d\n", gettid());
    for (char line[32]; fgets(line, sizeof line, stdin); puts("done"))
        touch(strtol(line, NULL, 10));
    return NULL;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    long first = argc > 2 ? strtol(argv[2], NULL, 10) : 0, second = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    pthread_t thread;
    if (strcmp(mode, "touch") == 0)
        touch(first);
    else if (strcmp(mode, "fork") == 0)
        run_children(first, second);
    else if (strcmp(mode, "loop") == 0)
        for (long i = 0; i < first * 1000000; i++)
            __asm__ volatile("");
    else if (strcmp(mode, "obey") == 0)
        obey(NULL);
    else if (strcmp(mode, "thread") == 0 && pthread_create(&thread, NULL, obey, NULL) == 0)
        pause();
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
