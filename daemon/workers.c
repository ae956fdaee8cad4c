#include "daemon/workers.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "lib/base/basics.h"

/* Threads start on demand. They mostly wait on the kernel, so there may be more of them than CPUs. */
#define THREADS_MAX 16

STAILQ_HEAD(work_queue, work);

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct work_queue waiting, finished;
    unsigned unfinished;
    bool stopping;

    pthread_t threads[THREADS_MAX];
    unsigned n_threads;
    unsigned undelivered;
    int finished_fd;
    struct event *finished_event;
};

static void *thread_main(void *context)
{
    struct workers *workers = context;
    pthread_mutex_lock(&workers->lock);
    while (!workers->stopping) {
        struct work *work = STAILQ_FIRST(&workers->waiting);
        if (!work) {
            pthread_cond_wait(&workers->wake, &workers->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&workers->waiting, link);
        pthread_mutex_unlock(&workers->lock);
        work->run(work->context);
        pthread_mutex_lock(&workers->lock);
        workers->unfinished--;
        STAILQ_INSERT_TAIL(&workers->finished, work, link);
        eventfd_write(workers->finished_fd, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static int add_thread(struct workers *workers)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&workers->threads[workers->n_threads], NULL, thread_main, workers);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    workers->n_threads += !error;
    return -error;
}

static void deliver(int fd, short what, void *context)
{
    struct workers *workers = context;
    eventfd_t ignored;
    eventfd_read(fd, &ignored);
    for (;;) {
        pthread_mutex_lock(&workers->lock);
        struct work *work = STAILQ_FIRST(&workers->finished);
        if (work)
            STAILQ_REMOVE_HEAD(&workers->finished, link);
        pthread_mutex_unlock(&workers->lock);
        if (!work)
            return;
        workers->undelivered--;
        if (work->done)
            work->done(work->context);
    }
}

DEFINE_CLEANUP(struct workers *, workers_free)

int workers_new(struct event_base *base, struct workers **workers)
{
    AUTO(workers_freep) struct workers *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct workers){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .waiting = STAILQ_HEAD_INITIALIZER(made->waiting),
        .finished = STAILQ_HEAD_INITIALIZER(made->finished),
        .finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (made->finished_fd < 0)
        return negative_errno();
    made->finished_event = event_new(base, made->finished_fd, EV_READ | EV_PERSIST, deliver, made);
    if (!made->finished_event || event_add(made->finished_event, NULL) < 0)
        return -ENOMEM;
    int r = add_thread(made);
    if (r < 0)
        return r;
    *workers = TAKE(made);
    return 0;
}

void workers_submit(struct workers *workers, struct work *work)
{
    workers->undelivered++;
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->waiting, work, link);
    bool all_busy = ++workers->unfinished > workers->n_threads;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->wake);
    /* Without another thread the work just waits its turn. */
    if (all_busy && workers->n_threads < THREADS_MAX)
        add_thread(workers);
}

void workers_drain(struct workers *workers)
{
    while (workers->undelivered > 0) {
        poll(&(struct pollfd){.fd = workers->finished_fd, .events = POLLIN}, 1, -1);
        deliver(workers->finished_fd, EV_READ, workers);
    }
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    workers_drain(workers);
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
    for (unsigned i = 0; i < workers->n_threads; i++)
        pthread_join(workers->threads[i], NULL);
    if (workers->finished_event)
        event_free(workers->finished_event);
    closep(&workers->finished_fd);
    free(workers);
}
