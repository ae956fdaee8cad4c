/* What a trace knows of the threads in it. Memory is allocated for a new thread, never for a record. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "lib/trace/graph.h"

#define THREAD_NAME_SIZE 16

struct thread {
    int32_t key;
    struct graph_position position;
    char label[128]; /* "comm-tid [" as a column, or the same as JSON members */
    size_t label_size;
};

/* Zeroed, but for `json`, is empty. */
struct threads {
    bool json;
    struct map by_key;
    struct thread *recent[256];
    struct buffer scratch;
};

/* A new thread is named `comm`, or if that is NULL, as in procfs. NULL if out of memory. */
struct thread *threads_find(struct threads *threads, int32_t tid, int cpu, const char *comm);

/* `comm` has up to THREAD_NAME_SIZE bytes. */
void threads_rename(struct threads *threads, struct thread *thread, const char *comm);

void threads_release(struct threads *threads);
