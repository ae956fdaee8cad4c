/*
 * Preloaded, this fails one in N of the program's own allocations. N is the first byte of $SCARCITY_FILE.
 * Libraries are spared: libevent's HTTP server, json-c and libtraceevent crash when an allocation fails.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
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

static bool fails(const void *caller)
{
    static _Thread_local unsigned seed;
    struct dl_find_object object;
    unsigned char n = one_in ? *one_in : 0;
    if (n == 0 || rand_r(&seed) % n != 0 || _dl_find_object((void *)caller, &object) < 0 ||
        object.dlfo_link_map->l_name[0])
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, parameters, ...)                                                                    \
    type name parameters                                                                                     \
    {                                                                                                        \
        static _Thread_local __typeof__(name) *real;                                                         \
        real = real ?: (__typeof__(real))dlsym(RTLD_NEXT, #name);                                            \
        return fails(__builtin_return_address(0)) ? NULL : real(__VA_ARGS__);                                \
    }

WRAP(void *, malloc, (size_t size), size)
WRAP(void *, calloc, (size_t nmemb, size_t size), nmemb, size)
WRAP(void *, realloc, (void *ptr, size_t size), ptr, size)
WRAP(void *, reallocarray, (void *ptr, size_t nmemb, size_t size), ptr, nmemb, size)
WRAP(char *, strdup, (const char *s), s)
WRAP(char *, strndup, (const char *string, size_t n), string, n)
