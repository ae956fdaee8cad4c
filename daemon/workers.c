#include "daemon/workers.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "daemon/thread.h"
#include "lib/base/basics.h"

/* Threads start on demand. They mostly wait on the kernel, so there may be more of them than CPUs. */
#define THREADS_MAX 16
/* All but the first end after this long without work. */
#define IDLE_S 1

STAILQ_HEAD(work_queue, work);

struct worker {
    struct workers *workers;
    struct own_thread thread;
};

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct work_queue waiting, finished;
    unsigned unfinished, n_wanted;

    struct worker threads[THREADS_MAX];
    unsigned n_threads;
    unsigned undelivered;
    int finished_fd;
    struct event *finished_event, *idle;
};

static void *thread_main(void *context)
{
    struct worker *worker = context;
    struct workers *workers = worker->workers;
    pthread_mutex_lock(&workers->lock);
    while (worker < workers->threads + workers->n_wanted) {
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
    struct worker *worker = &workers->threads[workers->n_threads];
    worker->workers = workers;
    int r = thread_start(&worker->thread, thread_main, worker);
    workers->n_threads += r == 0;
    return r;
}

static void set_wanted(struct workers *workers, unsigned n_wanted)
{
    pthread_mutex_lock(&workers->lock);
    workers->n_wanted = n_wanted;
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
}

/* None may have work. */
static void end_threads(struct workers *workers, unsigned n_kept)
{
    set_wanted(workers, n_kept);
    while (workers->n_threads > n_kept)
        thread_join(&workers->threads[--workers->n_threads].thread);
    set_wanted(workers, THREADS_MAX);
}

static void on_idle(int fd, short what, void *context)
{
    struct workers *workers = context;
    if (workers->undelivered == 0)
        end_threads(workers, 1);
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
        if (--workers->undelivered == 0 && workers->n_threads > 1)
            event_add(workers->idle, &(struct timeval){IDLE_S});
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
        .n_wanted = THREADS_MAX,
        .idle = evtimer_new(base, on_idle, made),
        .finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (made->finished_fd < 0)
        return negative_errno();
    made->finished_event = event_new(base, made->finished_fd, EV_READ | EV_PERSIST, deliver, made);
    if (!made->idle || !made->finished_event || event_add(made->finished_event, NULL) < 0)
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
    end_threads(workers, 0);
    if (workers->idle)
        event_free(workers->idle);
    if (workers->finished_event)
        event_free(workers->finished_event);
    closep(&workers->finished_fd);
    free(workers);
}
