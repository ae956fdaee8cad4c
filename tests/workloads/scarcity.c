/* Preloaded, this fails one allocation in N, the libraries' too. N is the first byte of $SCARCITY_FILE. */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const volatile unsigned char *one_in;

__attribute__((constructor)) static void map_file(void)
{
    const char *path = getenv("SCARCITY_FILE");
    int fd = path ? open(path, O_RDONLY) : -1;
    if (fd < 0)
        return;
    void *address = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    one_in = address == MAP_FAILED ? NULL : address;
    close(fd);
}

static bool fails(void)
{
    static unsigned seed;
    unsigned char n = one_in ? *one_in : 0;
    if (n == 0 || rand_r(&seed) % n != 0)
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(name, parameters, ...)                                                                          \
    void *name parameters                                                                                    \
    {                                                                                                        \
        static __typeof__(name) *real;                                                                       \
        real = real ?: dlsym(RTLD_NEXT, #name);                                                              \
        return fails() ? NULL : real(__VA_ARGS__);                                                           \
    }

WRAP(malloc, (size_t size), size)
WRAP(calloc, (size_t nmemb, size_t size), nmemb, size)
WRAP(realloc, (void *ptr, size_t size), ptr, size)
