#include "daemon/jobs/target.h"

#include <poll.h>
#include <signal.h>

#include "lib/base/basics.h"
#include "lib/proc/ids.h"

struct thread_list {
    struct job_task *threads;
    size_t size, capacity;
    const struct job_task *task; /* whose threads are being added */
};

static int add_thread(pid_t tid, void *context)
{
    struct thread_list *list = context;
    const struct job_task *task = list->task;
    int r = array_reserve(&list->threads, &list->capacity, list->size + 1, sizeof *task);
    if (r == 0)
        list->threads[list->size++] = (struct job_task){task->pid, tid, task->pidfd};
    return r;
}

static int add_process(struct thread_list *list)
{
    int r = proc_visit_threads(list->task->pid, add_thread, list);
    return r == -ENOENT || r == -ESRCH ? 0 : r;
}

static int compare_tids(const void *a, const void *b)
{
    return ((const struct job_task *)a)->tid - ((const struct job_task *)b)->tid;
}

int job_target_threads(const struct job_target *target, struct job_task **threads, size_t *n_threads)
{
    struct thread_list list = {0};
    for (size_t i = 0; i < target->n_tasks; i++) {
        const struct job_task *task = list.task = &target->tasks[i];
        /* A workload that is held before its exec has one thread. */
        pid_t tid = target->only_workload ? task->pid : task->tid;
        int r = tid ? add_thread(tid, &list) : add_process(&list);
        if (r < 0) {
            free(list.threads);
            return r;
        }
    }
    if (list.size > 1)
        qsort(list.threads, list.size, sizeof *list.threads, compare_tids);
    size_t kept = 0;
    for (size_t i = 0; i < list.size; i++)
        if (kept == 0 || list.threads[kept - 1].tid != list.threads[i].tid)
            list.threads[kept++] = list.threads[i];
    *threads = list.threads;
    *n_threads = kept;
    return 0;
}

bool job_task_is_alive(const struct job_task *task)
{
    /* Signal 0 sends nothing. The pidfd comes second, since it vouches for the pid that tgkill() used. */
    if (task->tid && task->tid != task->pid && tgkill(task->pid, task->tid, 0) < 0 && errno == ESRCH)
        return false;
    return poll(&(struct pollfd){.fd = task->pidfd, .events = POLLIN}, 1, 0) <= 0;
}
