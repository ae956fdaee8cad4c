/* Who a task is, from procfs. Each pid_t may be negative errno; a task that is gone gives -ESRCH. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The process that a thread belongs to. */
pid_t proc_pid_of_thread(pid_t tid);

pid_t proc_pid_of_pidfd(int pidfd);

/* Whether that process and this one mean the same by a pid. */
bool proc_shares_pid_namespace(pid_t pid);
