#include "lib/syscalls/flags.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "lib/base/basics.h"

#define SOCKET_TYPE 0xf

struct name {
    uint32_t value, mask;
    char text[28];
};

/* clang-format off */
#define FLAG(name) {name, name, #name}
#define FIELD(name, mask) {name, mask, #name}
#define VALUE(name) {name, UINT32_MAX, #name}

static const struct name at_names[] = {
    FLAG(AT_SYMLINK_NOFOLLOW), FLAG(AT_REMOVEDIR), FLAG(AT_SYMLINK_FOLLOW), FLAG(AT_NO_AUTOMOUNT),
    FLAG(AT_EMPTY_PATH), FLAG(AT_STATX_FORCE_SYNC), FLAG(AT_STATX_DONT_SYNC), FLAG(AT_RECURSIVE),
};
static const struct name clone_names[] = {
    FIELD(SIGCHLD, CSIGNAL), FLAG(CLONE_VM), FLAG(CLONE_FS), FLAG(CLONE_FILES), FLAG(CLONE_SIGHAND),
    FLAG(CLONE_PIDFD), FLAG(CLONE_VFORK), FLAG(CLONE_PARENT), FLAG(CLONE_THREAD), FLAG(CLONE_NEWNS),
    FLAG(CLONE_SYSVSEM), FLAG(CLONE_SETTLS), FLAG(CLONE_PARENT_SETTID), FLAG(CLONE_CHILD_CLEARTID),
    FLAG(CLONE_CHILD_SETTID), FLAG(CLONE_NEWCGROUP), FLAG(CLONE_NEWUTS), FLAG(CLONE_NEWIPC),
    FLAG(CLONE_NEWUSER), FLAG(CLONE_NEWPID), FLAG(CLONE_NEWNET), FLAG(CLONE_IO),
};
static const struct name domain_names[] = {
    VALUE(AF_UNIX), VALUE(AF_INET), VALUE(AF_INET6), VALUE(AF_NETLINK), VALUE(AF_PACKET), VALUE(AF_ALG),
    VALUE(AF_VSOCK), VALUE(AF_XDP),
};
static const struct name epoll_names[] = {
    VALUE(EPOLL_CTL_ADD), VALUE(EPOLL_CTL_DEL), VALUE(EPOLL_CTL_MOD),
};
static const struct name fcntl_names[] = {
    VALUE(F_DUPFD), VALUE(F_GETFD), VALUE(F_SETFD), VALUE(F_GETFL), VALUE(F_SETFL), VALUE(F_GETLK),
    VALUE(F_SETLK), VALUE(F_SETLKW), VALUE(F_SETOWN), VALUE(F_GETOWN), VALUE(F_OFD_GETLK),
    VALUE(F_OFD_SETLK), VALUE(F_OFD_SETLKW), VALUE(F_DUPFD_CLOEXEC), VALUE(F_SETPIPE_SZ),
    VALUE(F_GETPIPE_SZ), VALUE(F_ADD_SEALS), VALUE(F_GET_SEALS),
};
static const struct name message_names[] = {
    FLAG(MSG_OOB), FLAG(MSG_PEEK), FLAG(MSG_TRUNC), FLAG(MSG_DONTWAIT), FLAG(MSG_EOR), FLAG(MSG_WAITALL),
    FLAG(MSG_ERRQUEUE), FLAG(MSG_NOSIGNAL), FLAG(MSG_MORE), FLAG(MSG_WAITFORONE), FLAG(MSG_ZEROCOPY),
    FLAG(MSG_FASTOPEN), FLAG(MSG_CMSG_CLOEXEC),
};
static const struct name mask_names[] = {
    VALUE(SIG_BLOCK), VALUE(SIG_UNBLOCK), VALUE(SIG_SETMASK),
};
static const struct name wait_names[] = {
    FLAG(WNOHANG), FLAG(WSTOPPED), FLAG(WEXITED), FLAG(WCONTINUED), FLAG(WNOWAIT), FLAG(__WNOTHREAD),
    FLAG(__WALL), FLAG(__WCLONE),
};
static const struct name clock_names[] = {
    VALUE(CLOCK_REALTIME), VALUE(CLOCK_MONOTONIC), VALUE(CLOCK_PROCESS_CPUTIME_ID),
    VALUE(CLOCK_THREAD_CPUTIME_ID), VALUE(CLOCK_MONOTONIC_RAW), VALUE(CLOCK_REALTIME_COARSE),
    VALUE(CLOCK_MONOTONIC_COARSE), VALUE(CLOCK_BOOTTIME), VALUE(CLOCK_TAI),
};
static const struct name lock_names[] = {
    FLAG(LOCK_SH), FLAG(LOCK_EX), FLAG(LOCK_NB), FLAG(LOCK_UN),
};
static const struct name map_names[] = {
    FIELD(MAP_SHARED, MAP_TYPE), FIELD(MAP_PRIVATE, MAP_TYPE), FIELD(MAP_SHARED_VALIDATE, MAP_TYPE),
    FLAG(MAP_FIXED), FLAG(MAP_ANONYMOUS), FLAG(MAP_GROWSDOWN), FLAG(MAP_DENYWRITE), FLAG(MAP_LOCKED),
    FLAG(MAP_NORESERVE), FLAG(MAP_POPULATE), FLAG(MAP_NONBLOCK), FLAG(MAP_STACK), FLAG(MAP_HUGETLB),
    FLAG(MAP_SYNC), FLAG(MAP_FIXED_NOREPLACE),
};
static const struct name mount_names[] = {
    FLAG(MS_RDONLY), FLAG(MS_NOSUID), FLAG(MS_NODEV), FLAG(MS_NOEXEC), FLAG(MS_REMOUNT), FLAG(MS_NOATIME),
    FLAG(MS_BIND), FLAG(MS_MOVE), FLAG(MS_REC), FLAG(MS_SILENT), FLAG(MS_UNBINDABLE), FLAG(MS_PRIVATE),
    FLAG(MS_SLAVE), FLAG(MS_SHARED), FLAG(MS_RELATIME), FLAG(MS_STRICTATIME),
};
static const struct name open_names[] = {
    FIELD(O_RDONLY, O_ACCMODE), FIELD(O_WRONLY, O_ACCMODE), FIELD(O_RDWR, O_ACCMODE), FLAG(O_CREAT),
    FLAG(O_EXCL), FLAG(O_NOCTTY), FLAG(O_TRUNC), FLAG(O_APPEND), FLAG(O_NONBLOCK), FLAG(O_SYNC),
    FLAG(O_DSYNC), FLAG(O_DIRECT), FLAG(O_NOFOLLOW), FLAG(O_NOATIME), FLAG(O_CLOEXEC), FLAG(O_PATH),
    FLAG(O_TMPFILE), FLAG(O_DIRECTORY), FLAG(O_ASYNC),
};
static const struct name protection_names[] = {
    VALUE(PROT_NONE), FLAG(PROT_READ), FLAG(PROT_WRITE), FLAG(PROT_EXEC), FLAG(PROT_GROWSDOWN),
};
static const struct name limit_names[] = {
    VALUE(RLIMIT_CPU), VALUE(RLIMIT_FSIZE), VALUE(RLIMIT_DATA), VALUE(RLIMIT_STACK), VALUE(RLIMIT_CORE),
    VALUE(RLIMIT_RSS), VALUE(RLIMIT_NPROC), VALUE(RLIMIT_NOFILE), VALUE(RLIMIT_MEMLOCK), VALUE(RLIMIT_AS),
    VALUE(RLIMIT_LOCKS), VALUE(RLIMIT_SIGPENDING), VALUE(RLIMIT_MSGQUEUE), VALUE(RLIMIT_NICE),
    VALUE(RLIMIT_RTPRIO), VALUE(RLIMIT_RTTIME),
};
static const struct name access_names[] = {
    VALUE(F_OK), FLAG(R_OK), FLAG(W_OK), FLAG(X_OK),
};
static const struct name socket_names[] = {
    FIELD(SOCK_STREAM, SOCKET_TYPE), FIELD(SOCK_DGRAM, SOCKET_TYPE), FIELD(SOCK_RAW, SOCKET_TYPE),
    FIELD(SOCK_SEQPACKET, SOCKET_TYPE), FLAG(SOCK_CLOEXEC), FLAG(SOCK_NONBLOCK),
};
static const struct name futex_names[] = {
    FIELD(FUTEX_WAIT, FUTEX_CMD_MASK), FIELD(FUTEX_WAKE, FUTEX_CMD_MASK),
    FIELD(FUTEX_REQUEUE, FUTEX_CMD_MASK), FIELD(FUTEX_CMP_REQUEUE, FUTEX_CMD_MASK),
    FIELD(FUTEX_WAKE_OP, FUTEX_CMD_MASK), FIELD(FUTEX_LOCK_PI, FUTEX_CMD_MASK),
    FIELD(FUTEX_UNLOCK_PI, FUTEX_CMD_MASK), FIELD(FUTEX_TRYLOCK_PI, FUTEX_CMD_MASK),
    FIELD(FUTEX_WAIT_BITSET, FUTEX_CMD_MASK), FIELD(FUTEX_WAKE_BITSET, FUTEX_CMD_MASK),
    FLAG(FUTEX_PRIVATE_FLAG), FLAG(FUTEX_CLOCK_REALTIME),
};
static const struct name advice_names[] = {
    VALUE(MADV_NORMAL), VALUE(MADV_RANDOM), VALUE(MADV_SEQUENTIAL), VALUE(MADV_WILLNEED),
    VALUE(MADV_DONTNEED), VALUE(MADV_FREE), VALUE(MADV_REMOVE), VALUE(MADV_DONTFORK), VALUE(MADV_HUGEPAGE),
    VALUE(MADV_NOHUGEPAGE), VALUE(MADV_DONTDUMP), VALUE(MADV_DODUMP), VALUE(MADV_WIPEONFORK),
    VALUE(MADV_COLD), VALUE(MADV_PAGEOUT),
};
static const struct name whence_names[] = {
    VALUE(SEEK_SET), VALUE(SEEK_CUR), VALUE(SEEK_END), VALUE(SEEK_DATA), VALUE(SEEK_HOLE),
};
static const struct name descriptor_names[] = {
    FLAG(O_NONBLOCK), FLAG(O_DIRECT), FLAG(O_CLOEXEC),
};
/* clang-format on */

static void add_names(struct buffer *out, const struct name *names, size_t count, uint32_t value)
{
    uint32_t used = 0;
    for (const struct name *name = names; name < names + count; name++) {
        if ((value & name->mask) != name->value || (name->mask & used))
            continue;
        if (used)
            buffer_add_char(out, '|');
        buffer_add_text(out, name->text);
        used |= name->mask;
    }
    if (value & ~used) {
        buffer_add_text(out, used ? "|0x" : "0x");
        buffer_add_hex(out, value & ~used);
    } else if (!used) {
        buffer_add_char(out, '0');
    }
}

#define SET(letter, names)                                                                                   \
    case letter:                                                                                             \
        add_names(out, names, ARRAY_SIZE(names), value);                                                     \
        break

void syscall_flags_add(struct buffer *out, char set, uint32_t value)
{
    switch (set) {
        SET('A', at_names);
        SET('C', clone_names);
        SET('D', domain_names);
        SET('E', epoll_names);
        SET('F', fcntl_names);
        SET('G', message_names);
        SET('H', mask_names);
        SET('I', wait_names);
        SET('K', clock_names);
        SET('L', lock_names);
        SET('M', map_names);
        SET('N', mount_names);
        SET('O', open_names);
        SET('P', protection_names);
        SET('Q', limit_names);
        SET('R', access_names);
        SET('T', socket_names);
        SET('U', futex_names);
        SET('V', advice_names);
        SET('W', whence_names);
        SET('X', descriptor_names);
    default:
        add_names(out, NULL, 0, value);
    }
}
