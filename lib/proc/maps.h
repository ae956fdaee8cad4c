/* A process's mappings, from /proc/PID/maps. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct proc_mapping {
    uint64_t start, end, offset, inode;
    uint32_t major, minor;
    uint32_t prot, flags; /* PROT_*; MAP_SHARED or MAP_PRIVATE */
    const char *path;     /* empty if anonymous; may end in " (deleted)" */
};

/* Parses one line, without its newline. `path` points into it. -EBADMSG if it is no such line. */
int proc_mapping_parse(const char *line, struct proc_mapping *mapping);

/* Visits each mapping until `visit` returns an error. `tid` is any living thread of the process. */
int proc_maps_read(pid_t tid, int (*visit)(const struct proc_mapping *mapping, void *context), void *context);
