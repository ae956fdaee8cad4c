/* Records for what was there before a recording began, in the form that the kernel gives later ones. */
#pragma once

#include <sys/types.h>

#include "lib/perfdata/format.h"
#include "lib/perfdata/records.h"

/* All append to `out`, as records of the event `tracking`. */

/* The names of a process's threads, and its mappings unless `names_only`. Nothing if it has gone; -EACCES if
 * its mappings are hidden. */
int existing_add_process(struct buffer *out, const struct perfdata_event *tracking, pid_t pid,
                         bool names_only);

struct kernel_text {
    const char *symbol;  /* the one at `start` */
    uint64_t start, end; /* 0 if the kernel hides its addresses */
};

/* Takes tens of milliseconds, and holds until the host restarts. */
struct kernel_text existing_kernel_text(void);

/* The kernel, its modules and its BPF programs. The first two come with their build ids. */
void existing_add_kernel(struct buffer *out, const struct perfdata_event *tracking, struct kernel_text text);
