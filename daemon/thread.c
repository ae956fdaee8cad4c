#include "daemon/thread.h"

#include <signal.h>
#include <sys/mman.h>

#include "lib/base/basics.h"

#define STACK_BYTES (8 << 20)
#define GUARD_BYTES (64 << 10)

static int create(pthread_t *id, char *stack, void *(*run)(void *context), void *context)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    error = error ?: pthread_attr_setsigmask_np(&attributes, &all);
    error = error ?: pthread_create(id, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return -error;
}

int thread_start(struct own_thread *thread, void *(*run)(void *context), void *context)
{
    char *guard =
        mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return negative_errno();
    int r = mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) < 0
                ? negative_errno()
                : create(&thread->id, guard + GUARD_BYTES, run, context);
    if (r < 0)
        munmap(guard, GUARD_BYTES + STACK_BYTES);
    else
        thread->stack = guard;
    return r;
}

void thread_join(struct own_thread *thread)
{
    if (!thread->stack)
        return;
    pthread_join(thread->id, NULL);
    munmap(TAKE(thread->stack), GUARD_BYTES + STACK_BYTES);
}
