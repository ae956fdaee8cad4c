/* The files of a recording, which perfctl opens, renames and removes as its own user. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set `path` and `max_dumps`, and `fd` to -1. Functions that fail have complained. */
struct record_files {
    const char *path;   /* "-" for stdout */
    uint64_t max_dumps; /* 0 for no cap */
    int fd;
    bool piped;

    char *draft;  /* the new file's name while `path` still holds an older recording */
    bool created; /* `path` is new, and still empty */
    char **dumps; /* oldest first */
    size_t n_dumps, dumps_capacity;
    uint64_t last_stamp_cs;
};

/* Leaves an existing recording alone, in case the job cannot start. */
int record_files_open(struct record_files *files);

/* The job has started: an existing recording becomes PATH.old. */
int record_files_commit(struct record_files *files);

/* Gives the file its final name, PATH.TIMESTAMP, which is returned, and removes the oldest above the cap.
 * NULL on failure. */
const char *record_files_dump(struct record_files *files);

/* Removes a file that was never committed. Suits AUTO(). */
void record_files_release(struct record_files *files);
