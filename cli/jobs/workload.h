/* The command that a job measures: forked by the client as its own user, and held before its exec. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

struct workload {
    const char *name;
    pid_t pid; /* 0 for none, also once it is reaped */
    int pidfd;
    int gate; /* releases the child, and brings back the errno of a failed exec */
    bool released, terminated;

    int exec_error;
    int status; /* as a shell gives it; 0 if workload_terminate() ended it */
    struct rusage usage;
};

/* The child unblocks `blocked`. These two complain when they fail. */
int workload_fork(struct workload *workload, char **command, const sigset_t *blocked, bool stdout_to_stderr);
int workload_reap(struct workload *workload);

void workload_release(struct workload *workload);

/* One that is still held exits without running. */
void workload_terminate(struct workload *workload);
