#include "cli/jobs/workload.h"

#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/usage.h"
#include "lib/base/basics.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_BY_SIGNAL 128

static _Noreturn void run_child(char **command, int gate, const sigset_t *blocked, bool stdout_to_stderr)
{
    sigprocmask(SIG_UNBLOCK, blocked, NULL);
    if (stdout_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
        _exit(EXIT_FAILURE);
    execvp(command[0], command);
    int error = errno;
    send(gate, &error, sizeof error, MSG_NOSIGNAL);
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int workload_fork(struct workload *workload, char **command, const sigset_t *blocked, bool stdout_to_stderr)
{
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return -complain("cannot start %s: %m", command[0]);
    AUTO(closep) int ours = gate[0];
    AUTO(closep) int theirs = gate[1];
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, there is no status to wait for */
    pid_t pid = fork();
    if (pid == 0) {
        close(ours);
        run_child(command, theirs, blocked, stdout_to_stderr);
    }
    int pidfd = pid < 0 ? -1 : pidfd_open(pid, 0);
    if (pidfd < 0)
        return -complain("cannot start %s: %m", command[0]);
    *workload = (struct workload){.name = command[0], .pid = pid, .pidfd = pidfd, .gate = take_fd(&ours)};
    return 0;
}

void workload_release(struct workload *workload)
{
    if (workload->pid && !workload->released)
        workload->released = send(workload->gate, "", 1, MSG_NOSIGNAL) == 1;
}

void workload_terminate(struct workload *workload)
{
    if (!workload->pid || poll(&(struct pollfd){.fd = workload->pidfd, .events = POLLIN}, 1, 0) > 0)
        return;
    workload->terminated = true;
    kill(workload->pid, workload->released ? SIGTERM : SIGKILL);
    kill(workload->pid, SIGCONT);
}

int workload_reap(struct workload *workload)
{
    int status = 0;
    pid_t reaped = TEMP_FAILURE_RETRY(wait4(workload->pid, &status, 0, &workload->usage));
    int r = reaped < 0 ? -complain("cannot wait for %s: %m", workload->name) : 0;
    if (recv(workload->gate, &workload->exec_error, sizeof workload->exec_error, MSG_DONTWAIT) > 0)
        complain("cannot run %s: %s", workload->name, strerror(workload->exec_error));
    closep(&workload->gate);
    closep(&workload->pidfd);
    workload->pid = 0;

    if (WIFEXITED(status))
        workload->status = WEXITSTATUS(status);
    else if (!workload->terminated || (workload->released && WTERMSIG(status) != SIGTERM))
        workload->status = EXIT_BY_SIGNAL + WTERMSIG(status);
    return r;
}
