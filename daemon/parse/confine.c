#include "daemon/parse/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/base/basics.h"

#define NOBODY 65534
#define HEAP_MAX (1ul << 30)

static int drop_privileges(void)
{
    /* Root without CAP_SETUID stays root, but with no capability and no way to open a file. */
    if (geteuid() == 0 &&
        (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
         setresuid(NOBODY, NOBODY, NOBODY) < 0) &&
        errno != EPERM && errno != EINVAL)
        return negative_errno();
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ? negative_errno() : 0;
}

static int limit_memory(void)
{
    /* A sanitizer has reserved far more than the limit before main(). */
    extern void __asan_init(void) __attribute__((weak)), __tsan_init(void) __attribute__((weak));
    struct rlimit limit;
    if (getrlimit(RLIMIT_DATA, &limit) < 0)
        return negative_errno();
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, HEAP_MAX);
    return !__asan_init && !__tsan_init && setrlimit(RLIMIT_DATA, &limit) < 0 ? negative_errno() : 0;
}

static int filter_calls(void)
{
    static const int allowed[] = {
        SCMP_SYS(brk),     SCMP_SYS(close),      SCMP_SYS(exit_group), SCMP_SYS(fstat),   SCMP_SYS(madvise),
        SCMP_SYS(mmap),    SCMP_SYS(mremap),     SCMP_SYS(munmap),     SCMP_SYS(pread64), SCMP_SYS(recvfrom),
        SCMP_SYS(recvmsg), SCMP_SYS(newfstatat), SCMP_SYS(setitimer),  SCMP_SYS(write),
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int r = filter ? 0 : -ENOMEM;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(allowed); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}

int confine(void)
{
    int r = limit_memory();
    if (r == 0)
        r = drop_privileges();
    return r < 0 ? r : filter_calls();
}
