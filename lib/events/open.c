/* perf_event_open(), and what its terse errors mean. */

#include <sys/syscall.h>

#include "lib/base/file.h"
#include "lib/events/evlist.h"

static int open_event(const struct perf_event_attr *attr, int pid, int cpu, int group_fd, unsigned long flags)
{
    /* The kernel writes to the structure when it objects to its size. */
    struct perf_event_attr copy = *attr;
    long fd = syscall(SYS_perf_event_open, &copy, pid, cpu, group_fd, flags | PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? negative_errno() : (int)fd;
}

static bool is_generic_hardware(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static bool exceeds(const char *path, uint64_t value)
{
    uint64_t limit;
    return file_read_number(AT_FDCWD, path, &limit) == 0 && value > limit;
}

static const char *explain_refusal(const struct perf_event_attr *attr, int pid, int group_fd)
{
    bool own_pmu = attr->type >= PERF_TYPE_MAX;
    if (attr->freq && exceeds("/proc/sys/kernel/perf_event_max_sample_rate", attr->sample_freq))
        return "the frequency is above the sysctl kernel.perf_event_max_sample_rate";
    if (attr->precise_ip)
        return "the PMU cannot sample it that precisely; drop a \"p\" from its modifiers";
    if (own_pmu && (attr->exclude_user || attr->exclude_kernel || attr->exclude_host || attr->exclude_guest))
        return "its PMU may not be able to filter by mode; drop the modifiers";
    if (group_fd >= 0)
        return "its group may need more counters than there are, or mix PMUs; split the group";
    if (attr->sample_period && attr->type != PERF_TYPE_SOFTWARE)
        return "its PMU may be able to count but not to sample; try cpu-clock";
    if (own_pmu && pid != -1)
        return "its PMU may count only whole CPUs, not processes or cgroups";
    return "this host's PMU does not accept it";
}

static const char *explain(int error, const struct perf_event_attr *attr, int pid, int group_fd,
                           unsigned long flags)
{
    switch (-error) {
    case EACCES:
    case EPERM:
        return "it needs CAP_PERFMON, or CAP_SYS_ADMIN "
               "where the sysctl kernel.perf_event_paranoid is above 2";
    case ENOENT:
        if ((flags & PERF_FLAG_PID_CGROUP) && attr->type == PERF_TYPE_SOFTWARE)
            return "the cgroup is gone, or is not in the perf_event controller's hierarchy";
        return attr->type == PERF_TYPE_SOFTWARE ? "this kernel does not have it"
                                                : "this host's PMU does not have it";
    case ENODEV:
        return "the CPU is offline, or lacks the feature";
    case ESRCH:
        return "the process has ended";
    case EMFILE:
    case ENFILE:
        return "too many files are open; ask for fewer events, threads or cgroups, or raise LimitNOFILE=";
    case EBUSY:
        return "another program has the PMU to itself";
    case ENOSPC:
        return "all breakpoint registers are taken";
    case EOVERFLOW:
        return "the stack depth is above the sysctl kernel.perf_event_max_stack";
    case E2BIG:
        return "this kernel is too old for one of its settings, or its group is too large";
    case ENOSYS:
        return "this kernel has no perf events, or a system call filter hides them";
    case EINVAL:
    case EOPNOTSUPP:
        return explain_refusal(attr, pid, group_fd);
    default:
        return "the kernel refused it";
    }
}

int evspec_open(const char *name, const struct perf_event_attr *attr, int pid, int cpu, int group_fd,
                unsigned long flags, struct reason *reason)
{
    int fd = open_event(attr, pid, cpu, group_fd, flags);
    /* Before Linux 6.6, Arm's drivers take no PMU type in a generic event. The CPU then selects the PMU. */
    if (fd == -ENOENT && cpu >= 0 && is_generic_hardware(attr) && attr->config >> PERF_PMU_TYPE_SHIFT) {
        struct perf_event_attr plain = *attr;
        plain.config &= PERF_HW_EVENT_MASK;
        fd = open_event(&plain, pid, cpu, group_fd, flags);
    }
    if (fd >= 0 || !reason)
        return fd;
    return reason_set(reason, fd, "cannot open %s: %s (%m)", name, explain(fd, attr, pid, group_fd, flags));
}
