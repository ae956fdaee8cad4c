/* Opening files in a tree that someone else controls, such as a container's. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* O_PATH fds of a task's root folder, where 0 is the caller, and of the file that it maps at just that range.
 */
int rooted_find_root(pid_t tid);
int rooted_find_mapped(pid_t tid, uint64_t start, uint64_t end);

/* An O_PATH fd. Neither ".." nor a symbolic link leads out of `root_fd`. */
int rooted_find(int root_fd, const char *path);

/* Opens what an O_PATH fd names for reading, but never a device or a FIFO: those give -ENOEXEC. */
int rooted_open(int path_fd);
