/* Does the steps on its command line, in order: steps pin 1 spin 300 join /sys/fs/cgroup/a touch 1000 */

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static long long thread_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void spin(const char *ms)
{
    for (long long end = thread_ns() + number(ms) * 1000000LL; thread_ns() < end;)
        for (volatile int i = 0; i < 10000; i++)
            ;
}

static void *spin_thread(void *ms)
{
    spin(ms);
    return NULL;
}

/* A second thread spins, while this one sleeps. */
static void thread(const char *ms)
{
    pthread_t other;
    if (pthread_create(&other, NULL, spin_thread, (void *)ms) || pthread_join(other, NULL))
        errx(1, "cannot run a thread");
}

static void pin_to(long cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) < 0)
        err(1, "CPU %ld", cpu);
}

static void pin(const char *cpu)
{
    pin_to(number(cpu));
}

static void hop(const char *times)
{
    for (long i = 0; i < number(times); i++)
        pin_to(i % 2);
}

static void nap(const char *times)
{
    for (long i = 0; i < number(times); i++)
        usleep(50);
}

static void join(const char *folder)
{
    char path[8192];
    snprintf(path, sizeof path, "%s/cgroup.procs", folder);
    int fd = open(path, O_WRONLY);
    if (fd < 0 || write(fd, "0", 1) != 1)
        err(1, "%s", path);
    close(fd);
}

/* Makes a cgroup, works in it for 5 ms, and removes it. */
static void visit(const char *times)
{
    for (long i = 0; i < number(times); i++) {
        char name[32];
        snprintf(name, sizeof name, "visit-%ld", i);
        if (mkdir(name, 0755) < 0)
            err(1, "%s", name);
        join(name);
        spin("5");
        join(".");
        if (rmdir(name) < 0)
            err(1, "%s", name);
    }
}

/* Makes and removes cgroups, keeping a hundred alive. */
static void churn(const char *times)
{
    for (long i = 0; i < number(times) + 100; i++) {
        char name[32];
        snprintf(name, sizeof name, "churn-%d-%ld", getpid(), i - 100);
        if (i >= 100 && rmdir(name) < 0)
            err(1, "%s", name);
        snprintf(name, sizeof name, "churn-%d-%ld", getpid(), i);
        if (i < number(times) && mkdir(name, 0755) < 0)
            err(1, "%s", name);
    }
}

static volatile char *map(long pages, int protection, int flags, int fd)
{
    char *address = mmap(NULL, pages * getpagesize(), protection, flags, fd, 0);
    if (address == MAP_FAILED)
        err(1, "mmap");
    madvise(address, pages * getpagesize(), fd < 0 ? MADV_NOHUGEPAGE : MADV_RANDOM);
    return address;
}

static void touch(const char *pages)
{
    volatile char *bytes = map(number(pages), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    for (long i = 0; i < number(pages); i++)
        bytes[i * getpagesize()] = 1;
    munmap((char *)bytes, number(pages) * getpagesize());
}

static void populate(const char *pages)
{
    map(number(pages), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
}

/* Each page of a new sparse file has to be read in, which is a major fault. */
static void major(const char *pages)
{
    int fd = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
    if (fd < 0 || ftruncate(fd, number(pages) * getpagesize()) < 0)
        err(1, "/var/tmp");
    volatile char *bytes = map(number(pages), PROT_READ, MAP_SHARED, fd);
    for (long i = 0; i < number(pages); i++)
        (void)bytes[i * getpagesize()];
}

static volatile char *guarded;
static volatile long faults_left;

static void on_fault(int signal_number)
{
    if (--faults_left == 0)
        mprotect((char *)guarded, 1, PROT_WRITE);
}

static void protect(const char *times)
{
    guarded = map(1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    faults_left = number(times);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL);
    *guarded = 1;
}

static void say(const char *word)
{
    puts(word);
    fflush(stdout);
}

/* Says the word, and waits for a byte of input. */
static void await(const char *word)
{
    char byte;
    say(word);
    if (read(STDIN_FILENO, &byte, 1) != 1)
        exit(0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const char *argument);
    } steps[] = {
        {"spin", spin},       {"thread", thread}, {"pin", pin},     {"hop", hop},           {"nap", nap},
        {"join", join},       {"visit", visit},   {"touch", touch}, {"populate", populate}, {"major", major},
        {"protect", protect}, {"say", say},       {"await", await}, {"churn", churn},       {0}};
    for (int i = 1; i < argc; i += 2) {
        size_t s = 0;
        while (steps[s].name && strcmp(steps[s].name, argv[i]) != 0)
            s++;
        if (!steps[s].name || i + 1 == argc)
            errx(2, "bad step: %s", argv[i]);
        steps[s].run(argv[i + 1]);
    }
    return 0;
}
