#include <sys/mman.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/proc/ids.h"
#include "lib/proc/maps.h"
#include "lib/record/existing.h"

struct process {
    struct buffer *out;
    const struct perf_event_attr *attr;
    struct perfdata_sample_id id;
    bool needs_mappings;
};

static int add_mapping(const struct proc_mapping *mapping, void *context)
{
    struct process *process = context;
    process->needs_mappings = false;
    bool code = mapping->prot & PROT_EXEC;
    if (!code && !process->attr->mmap_data)
        return 0;

    struct perfdata_mmap2 record = {
        .header = {PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | (code ? 0 : PERF_RECORD_MISC_MMAP_DATA)},
        .pid = process->id.pid,
        .tid = process->id.tid,
        .start = mapping->start,
        .size = mapping->end - mapping->start,
        .offset = mapping->offset,
        .major = mapping->major,
        .minor = mapping->minor,
        .inode = mapping->inode,
        .prot = mapping->prot,
        .flags = mapping->flags,
    };
    bool anonymous = !*mapping->path || strncmp(mapping->path, "[anon", 5) == 0;
    const char *path = anonymous ? "//anon" : strlen(mapping->path) < PATH_MAX ? mapping->path : "//toolong";
    perfdata_add_record(process->out, &record, sizeof record, path, process->attr, &process->id);
    return 0;
}

static int add_thread(pid_t tid, void *context)
{
    struct process *process = context;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/comm", process->id.pid, tid);
    AUTO(freep) char *name = NULL;
    if (file_read_line(AT_FDCWD, path, &name) < 0)
        return 0;

    /* Readers have room for 16 bytes, as the kernel has, but procfs adds details to a worker's name. */
    name[strnlen(name, 15)] = '\0';
    struct perfdata_comm record = {{PERF_RECORD_COMM}, process->id.pid, tid};
    process->id.tid = tid;
    perfdata_add_record(process->out, &record, sizeof record, name, process->attr, &process->id);

    /* A main thread that has exited shows no mappings, so the next thread is asked. */
    bool hidden = process->needs_mappings && proc_maps_read(tid, add_mapping, process) == -EACCES;
    return hidden ? -EACCES : 0;
}

int existing_add_process(struct buffer *out, const struct perfdata_event *tracking, pid_t pid,
                         bool names_only)
{
    struct process process = {out, &tracking->attr, {.pid = pid, .id = tracking->ids[0]}, !names_only};
    return proc_visit_threads(pid, add_thread, &process) == -EACCES ? -EACCES : 0;
}
