/* A thread that takes no signals, and leaves no mapping behind: the C library would keep its stack for good.
 */
#pragma once

#include <pthread.h>

/* Zeroed is no thread. */
struct own_thread {
    pthread_t id;
    void *stack; /* NULL unless it has yet to be joined */
};

int thread_start(struct own_thread *thread, void *(*run)(void *context), void *context);
void thread_join(struct own_thread *thread);
