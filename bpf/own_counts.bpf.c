/* Reads what an inherited perf event counted for its own thread: read() adds that of all its children. */

#include "bpf/perf_event.h"

struct file {
    void *private_data;
} KERNEL_TYPE;

struct fdtable {
    struct file **fd;
} KERNEL_TYPE;

struct files_struct {
    struct fdtable *fdt;
} KERNEL_TYPE;

struct task_struct___own {
    struct files_struct *files;
} KERNEL_TYPE;

struct exit_counts counts;

/* Never attached: the daemon runs it, with the event's fd. */
SEC("raw_tp")
int own_counts(struct bpf_raw_tracepoint_args *context)
{
    __u64 fd = context->args[0];
    struct file *file,
        **files = BPF_CORE_READ((struct task_struct___own *)bpf_get_current_task(), files, fdt, fd);
    bpf_probe_read_kernel(&file, sizeof file, files + fd);
    read_counts(BPF_CORE_READ(file, private_data), &counts);
    return 0;
}
