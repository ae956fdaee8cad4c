/*
 * Linked into a program with --wrap, this runs it again and again, and fails its first allocation, then its
 * second, and so on. Each run must exit with status 1 and leak nothing. Prints how many there were.
 */

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);

static long countdown;

static bool fails(void)
{
    if (--countdown != 0)
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, parameters, ...)                                                                    \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters;                                                                           \
    type __wrap_##name parameters                                                                            \
    {                                                                                                        \
        return fails() ? NULL : __real_##name(__VA_ARGS__);                                                  \
    }

WRAP(void *, malloc, (size_t size), size)
WRAP(void *, calloc, (size_t count, size_t size), count, size)
WRAP(void *, realloc, (void *old, size_t size), old, size)
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), old, count, size)
WRAP(char *, strdup, (const char *text), text)
WRAP(char *, strndup, (const char *text, size_t size), text, size)

/* All runs share a process, so a leak checker sees what any of them left. */
int __wrap_main(int argc, char **argv)
{
    for (long victim = 1;; victim++) {
        countdown = victim;
        int status = __real_main(argc, argv);
        bool failed = countdown <= 0;
        if (status != (failed ? EXIT_FAILURE : EXIT_SUCCESS)) {
            fprintf(stderr, "run %ld ended with status %d\n", victim, status);
            return EXIT_FAILURE;
        }
        if (!failed)
            return printf("%ld\n", victim - 1) < 0;
    }
}
