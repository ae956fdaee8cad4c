/*
 * The threads and memory maps of a whole recording. Nothing is overwritten or forgotten: each question says
 * which moment it means, as a stamp. So fragments may be decoded in any order, long after a thread's exit.
 */
#pragma once

#include "lib/coresight/code.h"
#include "lib/perfdata/records.h"

struct space;

/* A thread for as long as it has one name. */
struct task {
    int32_t pid, tid; /* -1 if the file does not tell */
    size_t number;    /* counts from 0 */
    size_t thread;    /* the number of the thread's first task; a reused tid is another thread */
    uint64_t since;
    struct space *space;
    char comm[32];
};

struct tasks;

struct tasks *tasks_new(struct code_files *files);
void tasks_free(struct tasks *tasks);

/* Takes note of a record, if it is about tasks or maps. Records may come in any order. */
int tasks_note(struct tasks *tasks, const union perfdata_record *record, uint64_t stamp);

/* Call once, between the notes and the questions. */
int tasks_settle(struct tasks *tasks);

/* NULL if no record names the thread. */
const struct task *tasks_find(const struct tasks *tasks, int32_t tid, uint64_t stamp);

/* The same, but makes up a thread of process `pid` if need be. NULL if out of memory. */
const struct task *tasks_get(struct tasks *tasks, int32_t pid, int32_t tid, uint64_t stamp);

/* What the task or the kernel had at an address, or else the first thing that it was to have there. */
const struct code_mapping *tasks_mapping(struct tasks *tasks, const struct task *task, uint64_t address,
                                         uint64_t stamp);
