/* Which tasks there are, from procfs. Each pid_t may be negative errno; a task that is gone gives -ESRCH. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The process that a thread belongs to. */
pid_t proc_pid_of_thread(pid_t tid);

pid_t proc_pid_of_pidfd(int pidfd);

/* Whether that process and this one mean the same by a pid. */
bool proc_shares_pid_namespace(pid_t pid);

/* These stop at the first error that `visit` returns. A process that is gone gives -ENOENT or -ESRCH. */
int proc_visit_processes(int (*visit)(pid_t id, void *context), void *context);
int proc_visit_threads(pid_t pid, int (*visit)(pid_t id, void *context), void *context);
