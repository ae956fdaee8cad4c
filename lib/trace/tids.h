/* Sets of thread numbers, from tracefs, cgroupfs and procfs. */
#pragma once

#include <sys/types.h>

/* Zeroed is empty. A number may be in it twice. */
struct tids {
    pid_t *items;
    size_t count, capacity;
};

/* Suits AUTO(). */
void tids_release(struct tids *tids);

int tids_add(struct tids *tids, pid_t tid);
int tids_merge(struct tids *tids, const struct tids *more);

/* Add the numbers in a file; in that file of a cgroup and of all below it; and a process's threads. */
int tids_read(struct tids *tids, int folder, const char *file);
int tids_read_tree(struct tids *tids, int parent, const char *name, const char *file);
int tids_read_process(struct tids *tids, pid_t pid);

/* Sorts `unwanted`. */
void tids_subtract(struct tids *tids, struct tids *unwanted);

/* Drops those that have ended, zombies too. */
void tids_keep_running(struct tids *tids);
