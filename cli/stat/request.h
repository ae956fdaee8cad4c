/* From perfctl stat's options to the parameters of io.perfd.Stat.Run. */
#pragma once

#include <json-c/json.h>

#include "cli/stat/options.h"

struct stat_request {
    struct json_object *parameters;
    /* For the style: -G's list, if it has several names. They point into the options. */
    char **event_cgroups;
    size_t n_event_cgroups;
};

/* Cuts up the options' lists of cgroups. */
int stat_request_build(struct stat_request *request, struct stat_options *options);
void stat_request_release(struct stat_request *request);

/* Fills in perf's duration_time, user_time and system_time, which no counter has. `usage` may be NULL. */
void stat_request_fill_times(struct stat_table *table, const struct rusage *usage);
