/* The files that sampled code comes from, held open so that they outlive their processes and their names. */
#pragma once

#include "bpf/sampler_layout.h"
#include "daemon/profile/code/ksym.h"
#include "daemon/profile/code/parser.h"
#include "lib/base/map.h"
#include "lib/proc/maps.h"

struct code_file {
    uint64_t id;
    char *path;
    int fd;            /* for JIT code, the process's /tmp; negative if it could not be opened */
    int root_fd;       /* of the process, for debug files; may be negative */
    bool damaged;      /* the parser gave up on it */
    unsigned failures; /* to open it, in this period */
    struct sampler_inode inode;
    uint32_t inner_pid, uid;
    uint64_t period; /* in which it was last described */
};

/* Zeroed is empty. */
struct code_files {
    struct map by_id;
    struct parser parser;
    struct ksym_bpf *ksym; /* may be NULL */
    char *debug_directory; /* may be NULL */
    uint64_t period;
};

void code_files_release(struct code_files *files);

/* Opens the file that the sampler describes, unless it is open. Returns false if it should be described
 * again, by a process that lives a little longer. */
bool code_files_add(struct code_files *files, const struct sampler_file_record *record, const char *path);

/* The same for a line of a living process's maps. Returns the file's id, or 0. */
uint64_t code_files_add_mapped(struct code_files *files, pid_t tid, const struct proc_mapping *mapping);

/* Closes those that were last described before the current period: an open file keeps its mount busy. */
void code_files_expire(struct code_files *files);

/* Never NULL. */
const char *code_files_path(struct code_files *files, uint64_t id);

/* -EAGAIN if the file may yet be opened; -ENOENT if not in this period. A damaged one gets an empty table. */
int code_files_table(struct code_files *files, struct sampler_place place, struct unwind_table *table);

/* Names as PARSE_ELF_NAMES gives them. After a failure `names` is empty. */
void code_files_names(struct code_files *files, uint64_t id, const uint64_t *offsets, size_t n_offsets,
                      struct buffer *names);
