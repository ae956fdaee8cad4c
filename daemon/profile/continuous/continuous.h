/* Continuous profiling of the configured cgroups, and questions about its window. For the loop's thread. */
#pragma once

#include <sys/queue.h>

#include "daemon/daemon.h"
#include "daemon/profile/kernel_types.h"
#include "lib/base/buffer.h"
#include "lib/names/filter.h"

struct continuous;

/* Embed it. It must stay valid until `done`. */
struct window_query {
    uint64_t since_ns, until_ns; /* CLOCK_REALTIME */
    struct names_filter *filter; /* may be NULL */
    int output_fd;               /* a regular file to write the profile to, or -1 */
    /* Called exactly once, and never from inside continuous_ask(). */
    void (*done)(struct window_query *query, int r, const struct reason *reason);

    struct buffer pprof; /* the answer: the asker releases it */
    bool fresh;
    STAILQ_ENTRY(window_query) link;
};

/* Costs nothing until cgroups are configured. */
int continuous_new(struct daemon *daemon, struct kernel_types *kernel_types, struct continuous **continuous);

/* Blocks, and fails the queries that wait. */
void continuous_free(struct continuous *continuous);

/* Applies daemon->config. */
int continuous_configure(struct continuous *continuous, struct reason *reason);

/* -ENOENT, with words for a user, if no cgroups are configured. */
int continuous_check(const struct continuous *continuous, struct reason *reason);

/* Ends the current slice soon, so that a period can begin here. */
void continuous_cut(struct continuous *continuous);

/* The answer includes the samples up to now. -EBUSY if too many are waiting. */
int continuous_ask(struct continuous *continuous, struct window_query *query, struct reason *reason);

struct json_object *continuous_status(const struct continuous *continuous);
