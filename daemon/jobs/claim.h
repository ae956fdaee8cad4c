/* A job's hold on its target: from the names in a request, through fds, to entries that keep it alive. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/fdset.h"
#include "daemon/jobs/target.h"
#include "daemon/socket/server.h"

struct claim {
    struct job_target target;
    pid_t peer;
    const char *mount;
    struct snapshot *snapshot;   /* until its cgroups are found */
    struct claim_watch *watches; /* one for each task or cgroup */
    struct fdset *set;
    struct event *cgroup_timer;
};

/* On the loop, from a Job. Release the claim even if this fails. */
int claim_parse(struct claim *claim, struct call *call, struct json_object *job, struct engine *engine,
                struct reason *reason);

/* On a worker. */
int claim_resolve(struct claim *claim, struct reason *reason);

/* On the loop again. `workload_exited` is a destructor: it also runs when the set is freed. */
int claim_watch(struct claim *claim, struct event_base *base, struct fdset *set,
                void (*workload_exited)(void *context, int fd), void *context);

/* After the fd set is freed. */
void claim_release(struct claim *claim);

/* Takes the fd whose index is in `object`.`member`: -ENOENT if there is no such member. */
int claim_take_fd(struct call *call, struct json_object *object, const char *member, struct reason *reason);
