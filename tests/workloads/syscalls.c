/*
 * Makes known system calls.
 *
 *   loop N       getppid N times; prints the nanoseconds for each
 *   files N      open, stat, read and close N times
 *   serve        for each number on stdin, getppid that often, then prints its pid
 *   into FOLDER  the same, in a child that is born in that cgroup
 *   mix          forks, execs, a thread, a signal and failures, the same on every run
 *   refused      a call that seccomp refuses
 *   compat       a call through the 32-bit interface
 */

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void ask_parent(long count)
{
    while (count-- > 0)
        syscall(SYS_getppid);
}

static int loop(long count)
{
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    ask_parent(count);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    double ns = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
    return printf("%.1f\n", ns / (double)count) < 0;
}

static int files(long count)
{
    char bytes[64];
    while (count-- > 0) {
        int fd = open("/dev/zero", O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &(struct stat){0}) < 0 || read(fd, bytes, sizeof bytes) < 0 || close(fd) < 0)
            return 1;
    }
    return 0;
}

static int serve(void)
{
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        ask_parent(strtol(line, NULL, 10));
        dprintf(STDOUT_FILENO, "%ld\n", syscall(SYS_getpid));
    }
    return 0;
}

static int serve_in(const char *folder)
{
    struct clone_args arguments = {.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD};
    arguments.cgroup = (unsigned)open(folder, O_RDONLY | O_DIRECTORY);
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    return child == 0 ? serve() : wait(NULL) != child;
}

static void *fail_often(void *unused)
{
    for (int i = 0; i < 50; i++) {
        (void)access("/nonexistent", R_OK);
        close(-1);
    }
    return NULL;
}

static void on_signal(int number)
{
}

static int mix(const char *self)
{
    struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGUSR1, &action, NULL);
    (void)raise(SIGUSR1);
    syscall(1000);

    pthread_t thread;
    if (pthread_create(&thread, NULL, fail_often, NULL))
        return 1;
    /* pthread_join() would make a system call or not, by chance. */
    while (pthread_tryjoin_np(thread, NULL) == EBUSY)
        ;
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            execl("/nonexistent", "none", NULL);
            execl(self, self, "files", "25", NULL);
            _exit(1);
        }
        wait(NULL);
    }
    ask_parent(1000);
    return 0;
}

static int refused(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_chdir, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) < 0 ||
           chdir((char[]){"/tmp"}) == 0;
}

static int compat(void)
{
#ifdef __x86_64__
    long result = 41; /* dup there, and socket here */
    __asm__ volatile("int $0x80" : "+a"(result) : "b"(-7) : "r8", "r9", "r10", "r11", "memory");
    return (int)result != -EBADF;
#else
    return 1;
#endif
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "", *argument = argc > 2 ? argv[2] : "1";
    if (strcmp(mode, "loop") == 0)
        return loop(strtol(argument, NULL, 10));
    if (strcmp(mode, "files") == 0)
        return files(strtol(argument, NULL, 10));
    if (strcmp(mode, "serve") == 0)
        return serve();
    if (strcmp(mode, "into") == 0)
        return serve_in(argument);
    if (strcmp(mode, "mix") == 0)
        return mix(argv[0]);
    if (strcmp(mode, "refused") == 0)
        return refused();
    return strcmp(mode, "compat") == 0 ? compat() : 2;
}
