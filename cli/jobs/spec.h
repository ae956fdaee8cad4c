/* A request's Job, and the fds that it refers to, made from the options. */
#pragma once

#include <json-c/json.h>

#include "cli/jobs/options.h"
#include "cli/jobs/workload.h"
#include "lib/varlink/message.h"

/* Zeroed is empty. */
struct job_spec {
    struct json_object *job;
    int fds[VARLINK_FDS_MAX];
    unsigned n_fds, n_borrowed;
};

/*
 * `borrowed` fds come first. `signal_pipe` is the reading end of a control pipe of the client's own.
 * Complains when it fails.
 */
int job_spec_build(struct job_spec *spec, const struct job_options *options, const int *borrowed,
                   unsigned n_borrowed, const struct workload *workload, int signal_pipe);

/* Suits AUTO(). */
void job_spec_release(struct job_spec *spec);
