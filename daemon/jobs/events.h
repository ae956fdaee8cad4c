/* A job's perf events: an evlist, with its groups, opened on every thread, CPU or cgroup of the target. */
#pragma once

#include "daemon/jobs/job.h"
#include "lib/events/evlist.h"

struct job_events;

struct job_event_fd {
    int fd;         /* -1 once its entry is destroyed */
    int cpu;        /* -1 for any */
    pid_t pid, tid; /* -1 for any */
    uint64_t id;    /* PERF_EVENT_IOC_ID, if the options ask for it */
    struct job_event *event;
    struct fdset_entry *entry;
};

/* One event on one PMU. Members follow their leader, and fds[i] of each belongs to fds[i] of the leader. */
struct job_event {
    const char *name;
    const struct evspec *spec; /* NULL for one from job_events_add() */
    const struct evspec_pmu *pmu;
    size_t leader; /* an index into the job's events */
    size_t twin;   /* likewise, or 0: see daemon/record/twins.h */

    /* Yours to change before opening, which sets only `disabled` and `enable_on_exec`. */
    struct perf_event_attr attr;
    bool system_wide; /* a side event: on each CPU for all tasks, whatever the target */
    bool always_on; /* enabled from the start, or from the workload's exec, whatever the delay or pipes say */
    bool never_on;
    bool watched; /* like `polled`, but it stays open after its tasks have exited */
    bool polled;  /* map or redirect its buffers before job_events_adopt() */

    char *unsupported;        /* why it has no fds, or NULL */
    struct job_event_fd *fds; /* in the order of their tids, then CPUs */
    size_t n_fds;
    struct job_events *owner;
};

struct job_events_options {
    bool per_cpu;          /* tasks get an fd for each CPU, as inherited buffers need; implied by -C */
    bool skip_unsupported; /* else an event that this host lacks is an error */
    bool want_ids;
};

/* Zeroed is empty. It must not move once it has events. */
struct job_events {
    struct evlist list;
    struct job_event *events;
    size_t n_events;

    /* May be NULL: the fd set's hooks, for polled events and for all events. */
    void (*readable)(void *context, struct job_event_fd *fd);
    void (*closing)(void *context, struct job_event_fd *fd);
    void *context;
};

/* These three belong in the job's `open` hook, in this order. Parse once: join several lists with commas. */
int job_events_parse(struct job_events *events, const char *text, struct reason *reason);

/* Appends an event that stands alone, such as a dummy. `name` is not copied. Moves `events->events`. */
int job_events_add(struct job_events *events, const char *name, const struct perf_event_attr *attr);

/*
 * Opens all, disabled but for job_enabling() and `always_on`. Threads that have exited are left out. It
 * explains a group that is too large, and :S with inheritance. After a failure nothing is open.
 */
int job_events_open(struct job_events *events, const struct job *job,
                    const struct job_events_options *options, struct reason *reason);

/*
 * For events that something else is to open: refuses a group that is too large, as job_events_open() would.
 */
int job_events_check_groups(struct job_events *events, struct reason *reason);

/* In `start`: hands every fd to the job's fd set. None keeps the job alive: its target does. */
int job_events_adopt(struct job_events *events, struct job *job);

/* The work of the job's `enable` and `evlist` hooks. */
int job_events_enable(struct job_events *events, const char *name, bool enabled);
void job_events_describe(const struct job_events *events, char option, struct buffer *out);

/* In `free`. Closes what was never adopted. */
void job_events_release(struct job_events *events);
