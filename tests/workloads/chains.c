/* Burns CPU time in known call chains, without frame pointers: chains MODE SECONDS [ARGUMENT]. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))
#define ROUND 200000L

/* After a call, it keeps that from becoming a jump, and functions that are alike from being merged. */
#define STAY() __asm__ volatile("" ::"r"(__LINE__) : "memory")

static double began_s, limit_s;

static double used_s(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static int more(void)
{
    return used_s() - began_s < limit_s;
}

KEPT static void burn(long rounds)
{
    uint64_t value = 1;
    for (long i = 0; i < rounds; i++) {
        value = value * 3 + 1;
        __asm__ volatile("" : "+r"(value));
    }
}

KEPT static void burn_all(void)
{
    while (more())
        burn(10 * ROUND);
    STAY();
}

#define LINK(name, call)                                                                                     \
    KEPT static void name(void)                                                                              \
    {                                                                                                        \
        call;                                                                                                \
        STAY();                                                                                              \
    }

static const char *argument;

LINK(sixty_inner, burn(12 * ROUND))
LINK(sixty, sixty_inner())
LINK(thirty_inner, burn(6 * ROUND))
LINK(thirty, thirty_inner())
LINK(ten_inner, burn(2 * ROUND))
LINK(ten, ten_inner())

KEPT static void shares(void)
{
    while (more()) {
        sixty();
        thirty();
        ten();
    }
}

KEPT static void *in_thread(void *unused)
{
    burn_all();
    STAY();
    return NULL;
}

KEPT static void threads(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, in_thread, NULL) == 0)
        pthread_join(thread, NULL);
}

KEPT static void in_handler(int number)
{
    burn_all();
    STAY();
}

KEPT static void signals(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    raise(SIGUSR1);
    STAY();
}

KEPT static void vdso(void)
{
    struct timespec now;
    while (more())
        for (int i = 0; i < ROUND; i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

KEPT static void library(void)
{
    void *handle = dlopen(argument, RTLD_NOW);
    void (*function)(void (*)(void)) = handle ? dlsym(handle, "in_library") : NULL;
    if (!function)
        exit(EXIT_FAILURE);
    function(burn_all);
    STAY();
}

KEPT static void descend(long depth, void (*bottom)(void))
{
    if (depth > 1)
        descend(depth - 1, bottom);
    else
        bottom();
    STAY();
}

KEPT static void touch_pages(void)
{
    const size_t page = getpagesize(), size = 100 * page;
    volatile char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; pages != MAP_FAILED && round < 20; round++) {
        for (size_t at = 0; at < size; at += page)
            (void)pages[at];
        madvise((void *)pages, size, MADV_DONTNEED);
    }
}

LINK(deep, descend(strtol(argument, NULL, 10), burn_all))
LINK(faults, descend(strtol(argument, NULL, 10), touch_pages))

/* An over-aligned frame of variable size is described by expressions, and not by offsets. */
KEPT static void aligned(void)
{
    _Alignas(128) char block[128] = "";
    char *extra = __builtin_alloca(getpid() % 64 + 1);
    __asm__ volatile("" ::"r"(block), "r"(extra) : "memory");
    burn_all();
    STAY();
}

/* More areas than the sampler sends along with a stack. */
KEPT static void areas(void)
{
    for (int i = 0; i < 2000; i++)
        if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            exit(EXIT_FAILURE);
    burn_all();
    STAY();
}

KEPT static void kernel(void)
{
    static char block[1 << 20];
    FILE *zeros = fopen("/dev/zero", "r");
    while (zeros && more() && read(fileno(zeros), block, sizeof block) > 0)
        ;
    if (zeros)
        fclose(zeros);
}

LINK(long_nap, usleep(60000))
LINK(short_nap, usleep(20000))

KEPT static void naps(void)
{
    for (int i = 0; i < limit_s / 0.08; i++) {
        long_nap();
        short_nap();
    }
}

void cpp_name(void) __asm__("_ZN5store5IndexIiE6lookupEPKc");
void rust_name(void) __asm__("_ZN5store5index6insert17h0123456789abcdefE");

KEPT void rust_name(void)
{
    burn_all();
    STAY();
}

KEPT void cpp_name(void)
{
    rust_name();
    STAY();
}

/* Generates a function that keeps a frame pointer and calls its argument, and names it as a JIT does. */
KEPT static void jit(void)
{
#ifdef __aarch64__
    static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif
    char *made =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = made == MAP_FAILED ? NULL : fopen(path, "w");
    if (!map)
        exit(EXIT_FAILURE);
    fprintf(map, "%lx %zx %s\n", (unsigned long)made, sizeof code, argument);
    fclose(map);
    memcpy(made, code, sizeof code);
    __builtin___clear_cache(made, made + sizeof code);
    ((void (*)(void (*)(void)))made)(burn_all);
    /* On arm64 the way on from a frame record leads through the caller's. */
    __asm__ volatile("" ::"r"(__builtin_frame_address(0)) : "memory");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"shares", shares},   {"threads", threads}, {"signals", signals},  {"vdso", vdso},
                 {"library", library}, {"deep", deep},       {"aligned", aligned},  {"areas", areas},
                 {"kernel", kernel},   {"naps", naps},       {"mangled", cpp_name}, {"jit", jit},
                 {"faults", faults}};
    for (size_t i = 0; argc >= 3 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(modes[i].name, argv[1]) == 0) {
            began_s = used_s();
            limit_s = strtod(argv[2], NULL);
            argument = argv[3] ?: "";
            modes[i].run();
            STAY();
            return EXIT_SUCCESS;
        }
    return 2;
}
