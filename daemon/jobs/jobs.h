/* The table of jobs. Features use job.h instead. */
#pragma once

#include "daemon/jobs/job.h"

struct job_listing {
    uint64_t id;
    const char *type;
    struct ucred client;
    struct job *job;
    TAILQ_ENTRY(job_listing) link;
};

/* Gives the job its id, unless there are too many. */
int jobs_admit(struct jobs *jobs, struct job_listing *listing, struct reason *reason);
void jobs_forget(struct jobs *jobs, struct job_listing *listing);

/* Takes a job towards its end without the loop, and may free it. With `force`, it is not waited for again. */
void job_shut_down(struct job *job, bool force);
