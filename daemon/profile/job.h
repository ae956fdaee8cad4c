/* A profile on demand. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/profile/kernel_types.h"

/* Answers io.perfd.Profile.Run. It takes over `output_fd`, a regular file. */
void profile_job_run(struct daemon *daemon, struct kernel_types *kernel_types, struct call *call,
                     struct json_object *parameters, int output_fd);
