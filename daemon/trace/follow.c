#include "daemon/trace/follow.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include "lib/base/basics.h"

/* The fixed inode number of the first PID namespace. */
#define HOST_PID_NAMESPACE 0xeffffffcU

static bool by_number(const struct follow_target *target)
{
    return target->kind != FOLLOW_ALL && target->kind != FOLLOW_CGROUP;
}

int follow_check_namespace(struct reason *reason)
{
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != HOST_PID_NAMESPACE)
        return reason_set(reason, -EOPNOTSUPP, "perfd can follow tasks only from the host's PID namespace");
    return 0;
}

int follow_prepare(struct bpf_object *object, struct follow_settings *settings,
                   const struct follow_target *target, struct reason *reason)
{
    struct stat folder = {0};
    if (target->kind == FOLLOW_CGROUP && fstat(target->cgroup_fd, &folder) < 0)
        return reason_set(reason, negative_errno(), "cannot look at the cgroup: %m");
    *settings = (struct follow_settings){target->kind, target->hierarchy_id, folder.st_ino};
    if (by_number(target))
        return follow_check_namespace(reason);

    static const char programs[][16] = {"follow_fork", "follow_exec", "follow_free"};
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(object, programs[i]), false);
    return bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "follow_tasks"), 1);
}

int follow_start(struct bpf_object *object, const struct follow_target *target, struct reason *reason)
{
    if (target->kind == FOLLOW_CGROUP && target->hierarchy_id == 0) {
        int map = bpf_object__find_map_fd_by_name(object, "follow_cgroup");
        if (bpf_map_update_elem(map, &(__u32){0}, &target->cgroup_fd, BPF_ANY) < 0)
            return reason_set(reason, negative_errno(), "cannot follow the cgroup: %m");
    }
    int map = bpf_object__find_map_fd_by_name(object, "follow_tasks");
    __u32 state = target->kind == FOLLOW_COMMAND ? FOLLOW_HELD : FOLLOW_ON;
    for (size_t i = 0; by_number(target) && i < target->id_count; i++)
        if (bpf_map_update_elem(map, &target->ids[i], &state, BPF_ANY) < 0)
            return reason_set(reason, negative_errno(), "cannot follow task %d: %m", target->ids[i]);
    return 0;
}
