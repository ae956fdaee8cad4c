/* Scope-bound cleanup, and the few idioms that every file uses. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* AUTO(freep) char *name = NULL; calls freep(&name) when the scope ends. */
#define AUTO(function) __attribute__((cleanup(function)))

/* Defines FUNCTIONp, for AUTO(), from a destructor. */
#define DEFINE_CLEANUP(type, function)                                                                       \
    static inline void function##p(__typeof__(type) *variable)                                               \
    {                                                                                                        \
        if (*variable)                                                                                       \
            function(*variable);                                                                             \
    }

/* Moves a pointer out of a variable that has a cleanup. */
#define TAKE(pointer)                                                                                        \
    ({                                                                                                       \
        __typeof__(pointer) taken_ = (pointer);                                                              \
        (pointer) = NULL;                                                                                    \
        taken_;                                                                                              \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void freep(void *variable)
{
    free(*(void **)variable);
}

static inline void closep(int *fd)
{
    if (*fd >= 0)
        close(take_fd(fd));
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

/* -errno, in a form that compilers and analyzers know to be negative. */
static inline int negative_errno(void)
{
    int error = -errno;
    return error < 0 ? error : -EIO;
}

/* Makes room for `needed` items in the heap array at `*array`, doubling it. New items are not initialised. */
static inline int array_reserve(void *array, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return 0;
    size_t wanted = MAX(needed, *capacity * 2);
    void *grown = reallocarray(*(void **)array, wanted, item_size);
    if (!grown)
        return -ENOMEM;
    *(void **)array = grown;
    *capacity = wanted;
    return 0;
}
