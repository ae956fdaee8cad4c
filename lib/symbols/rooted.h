/* Opening files in a tree that someone else controls, such as a container's. */
#pragma once

/* An O_PATH fd. Neither ".." nor a symbolic link leads out of `root_fd`. */
int rooted_find(int root_fd, const char *path);

/* Opens what an O_PATH fd names for reading, but never a device or a FIFO: those give -ENOEXEC. */
int rooted_open(int path_fd);
