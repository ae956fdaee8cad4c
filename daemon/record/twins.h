/*
 * Where the kernel reports a child's counts, the child writes them into every CPU's ring from the CPU where
 * it exits. A ring takes one writer at a time: if a sample meets that record, the ring may never show
 * another. So `inherit_stat` goes to a twin of each event, which only counts. Each of a twin's fds has its
 * own ring, where the event's child_mutex keeps the writers apart.
 */
#pragma once

#include "bpf/exits_layout.h"
#include "daemon/jobs/events.h"
#include "lib/perfdata/ring.h"

/* Zeroed is empty. */
struct twins {
    struct twin_ring *rings;
    size_t n_rings, capacity;
};

/* Before opening: moves `inherit_stat` from the events to new twins. */
int twins_add(struct job_events *events);

/* After opening: gives the events their bit back, for the file, and maps rings out of `*bytes_left`. */
int twins_map(struct twins *twins, struct job_events *events, size_t *bytes_left);
void twins_release(struct twins *twins);

/* The fd that counts for `fd`: its twin's, or itself if the event has no twin. NULL if its thread had gone.
 */
const struct job_event_fd *twins_counter(const struct job_event_fd *fd);

/* Calls `add` with each new struct exit_counts. Returns how many were lost. */
uint64_t twins_drain(struct twins *twins, int (*add)(void *context, void *counts, size_t size),
                     void *context);
