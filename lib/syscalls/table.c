#include "lib/syscalls/table.h"

#include <seccomp.h>
#include <string.h>

#include "lib/base/basics.h"

#ifdef __x86_64__
#define COMPAT_ARCH SCMP_ARCH_X86
#define CLONE_SIGNATURE "Cpppx"
#else
#define COMPAT_ARCH SCMP_ARCH_ARM
#define CLONE_SIGNATURE "Cppxp"
#endif

/* Recent calls have one number on all architectures, and libseccomp may not know them yet. */
#define FIRST_RECENT 451
static const char recent[][20] = {
    "cachestat",        "fchmodat2",      "map_shadow_stack", "futex_wake",        "futex_wait",
    "futex_requeue",    "statmount",      "listmount",        "lsm_get_self_attr", "lsm_set_self_attr",
    "lsm_list_modules", "mseal",          "setxattrat",       "getxattrat",        "listxattrat",
    "removexattrat",    "open_tree_attr", "file_getattr",     "file_setattr",
};

/* One string needs no relocations, so it is never paged in unless somebody traces. * marks an address. */
static const char signatures[] =
    " accept:dpp accept4:dppX access:sR acct:s add_key:sspzd adjtimex:p alarm:u arch_prctl:xx bind:dpu"
    " bpf:dpu brk:*p cachestat:dppx capget:pp capset:pp chdir:s chmod:sm chown:sdd chroot:s"
    " clock_adjtime:Kp clock_getres:Kp clock_gettime:Kp clock_nanosleep:Kxpp clock_settime:Kp clone3:pz"
    " close:d close_range:uux connect:dpu copy_file_range:dpdpzx creat:sm delete_module:sx dup:d dup2:dd"
    " dup3:ddX epoll_create:d epoll_create1:X epoll_ctl:dEdp epoll_pwait:dpddpz epoll_pwait2:dpdppz"
    " epoll_wait:dpdd eventfd:u eventfd2:uX execve:spp execveat:asppA exit:d exit_group:d faccessat:asR"
    " faccessat2:asRx fadvise64:dlld fallocate:dxll fanotify_init:xO fanotify_mark:dxxas fchdir:d"
    " fchmod:dm fchmodat:asm fchmodat2:asmA fchown:ddd fchownat:asddA fcntl:dFx fcntl64:dFx fdatasync:d"
    " fgetxattr:dspz finit_module:dsx flistxattr:dpz flock:dL fork: fremovexattr:ds fsconfig:duspd"
    " fsetxattr:dspzx fsmount:dxx fsopen:sx fspick:asx fstat:dp fstat64:dp fstatat64:aspA fstatfs:dp"
    " fsync:d ftruncate:dl futex:pUuppx futex_requeue:pxdd futex_wait:pzxxpK futex_waitv:puxpK"
    " futex_wake:pxdx futimesat:asp get_mempolicy:ppzpx get_robust_list:dpp getcpu:ppp getcwd:pz"
    " getdents:dpu getdents64:dpu getegid: geteuid: getgid: getgroups:dp getitimer:dp getpeername:dpp"
    " getpgid:d getpgrp: getpid: getppid: getpriority:dd getrandom:pzx getresgid:ppp getresuid:ppp"
    " getrlimit:Qp getrusage:dp getsid:d getsockname:dpp getsockopt:dddpp gettid: gettimeofday:pp getuid:"
    " getxattr:sspz getxattrat:asAspz init_module:pzs inotify_add_watch:dsx inotify_init: inotify_init1:X"
    " inotify_rm_watch:dd io_cancel:xpp io_destroy:x io_getevents:xllpp io_pgetevents:xllppp io_setup:up"
    " io_submit:xlp io_uring_enter:duuxpz io_uring_register:dupu io_uring_setup:up ioctl:dxx ioperm:xzd"
    " iopl:u ioprio_get:dd ioprio_set:ddd kcmp:dddzz kexec_file_load:ddzsx kexec_load:xzpx keyctl:dxxxx"
    " kill:dS landlock_add_rule:ddpx landlock_create_ruleset:pzx landlock_restrict_self:dx lchown:sdd"
    " lgetxattr:sspz link:ss linkat:asasA listen:dd listmount:ppzx listxattr:spz listxattrat:asApz"
    " llistxattr:spz lremovexattr:ss lseek:dlW lsetxattr:sspzx lstat:sp lstat64:sp madvise:pzV"
    " mbind:pzdpzx membarrier:dxd memfd_create:sx memfd_secret:X migrate_pages:dzpp mincore:pzp mkdir:sm"
    " mkdirat:asm mknod:smx mknodat:asmx mlock:pz mlock2:pzx mlockall:x mmap:*pzPMdx mmap2:*pzPMdx"
    " modify_ldt:dpz mount:sspNp mount_setattr:asApz move_mount:asasx move_pages:dzpppx mprotect:pzP"
    " mq_getsetattr:dpp mq_notify:dp mq_open:sOmp mq_timedreceive:dpzpp mq_timedsend:dpzup mq_unlink:s"
    " mremap:*pzzxp mseal:pzx msgctl:ddp msgget:xx msgrcv:dpzlx msgsnd:dpzx msync:pzx munlock:pz"
    " munlockall: munmap:pz name_to_handle_at:asppA nanosleep:pp newfstatat:aspA open:sOm"
    " open_by_handle_at:dpO open_tree:asx openat:asOm openat2:aspz pause: perf_event_open:pdddx"
    " personality:x pidfd_getfd:ddx pidfd_open:dx pidfd_send_signal:dSpx pipe:p pipe2:pX pivot_root:ss"
    " pkey_alloc:xx pkey_free:d pkey_mprotect:pzPd poll:pud ppoll:puppz prctl:dxxxx pread64:dpzl"
    " preadv:dpdl preadv2:dpdllx prlimit64:dQpp process_madvise:dpzVx process_mrelease:dx"
    " process_vm_readv:dpzpzx process_vm_writev:dpzpzx pselect6:dppppp ptrace:ldpp pwrite64:dpzl"
    " pwritev:dpdl pwritev2:dpdllx quotactl:xsdp quotactl_fd:dxdp read:dpz readahead:dlz readlink:spz"
    " readlinkat:aspz readv:dpd reboot:xxxp recvfrom:dpzGpp recvmmsg:dpuGp recvmsg:dpG"
    " remap_file_pages:pzPzx removexattr:ss removexattrat:asAs rename:ss renameat:asas renameat2:asasx"
    " request_key:sspd restart_syscall: rmdir:s rseq:puxx rt_sigaction:Sppz rt_sigpending:pz"
    " rt_sigprocmask:Hppz rt_sigqueueinfo:dSp rt_sigreturn: rt_sigsuspend:pz rt_sigtimedwait:pppz"
    " rt_tgsigqueueinfo:ddSp sched_get_priority_max:d sched_get_priority_min:d sched_getaffinity:dup"
    " sched_getattr:dpux sched_getparam:dp sched_getscheduler:d sched_rr_get_interval:dp"
    " sched_setaffinity:dup sched_setattr:dpx sched_setparam:dp sched_setscheduler:ddp sched_yield:"
    " seccomp:uxp select:dpppp semctl:dddx semget:xdx semop:dpu semtimedop:dpup sendfile:ddpz"
    " sendmmsg:dpuG sendmsg:dpG sendto:dpzGpu set_mempolicy:dpz set_mempolicy_home_node:pzzx"
    " set_robust_list:pz set_tid_address:p setdomainname:pz setfsgid:d setfsuid:d setgid:d setgroups:dp"
    " sethostname:pz setitimer:dpp setns:dC setpgid:dd setpriority:ddd setregid:dd setresgid:ddd"
    " setresuid:ddd setreuid:dd setrlimit:Qp setsid: setsockopt:dddpu settimeofday:pp setuid:d"
    " setxattr:sspzx setxattrat:asAspz shmat:*dpx shmctl:ddp shmdt:p shmget:xzx shutdown:dd sigaltstack:pp"
    " signalfd:dpz signalfd4:dpzX socket:DTd socketpair:DTdp splice:dpdpzx stat:sp stat64:sp statfs:sp"
    " statmount:ppzx statx:asAxp swapoff:s swapon:sx symlink:ss symlinkat:sas sync: sync_file_range:dllx"
    " syncfs:d sysinfo:p syslog:dpd tee:ddzx tgkill:ddS time:p timer_create:Kpp timer_delete:d"
    " timer_getoverrun:d timer_gettime:dp timer_settime:dxpp timerfd_create:KX timerfd_gettime:dp"
    " timerfd_settime:dxpp times:p tkill:dS truncate:sl umask:m umount2:sx uname:p unlink:s unlinkat:asA"
    " unshare:C userfaultfd:X ustat:xp utime:sp utimensat:aspA utimes:sp vfork: vhangup: vmsplice:dpzx"
    " wait4:dpIp waitid:ddpIp write:dpz writev:dpd"
    " clone:" CLONE_SIGNATURE " ";

void syscall_describe(unsigned number, bool compat, struct syscall *call)
{
    *call = (struct syscall){.signature = "xxxxxx", .compat = compat};
    AUTO(freep)
    char *known = seccomp_syscall_resolve_num_arch(compat ? COMPAT_ARCH : SCMP_ARCH_NATIVE, (int)number);
    const char *name = number - FIRST_RECENT < ARRAY_SIZE(recent) ? recent[number - FIRST_RECENT] : known;
    if (!name) {
        snprintf(call->name, sizeof call->name, "syscall_%u", number);
        return;
    }
    snprintf(call->name, sizeof call->name, "%s", name);

    char key[sizeof call->name + 2];
    snprintf(key, sizeof key, " %s:", call->name);
    const char *letters = strstr(signatures, key);
    if (!letters)
        return;
    letters += strlen(key);
    call->returns_address = *letters == '*';
    letters += call->returns_address;
    snprintf(call->signature, sizeof call->signature, "%.*s", (int)strcspn(letters, " "), letters);
}
