/* perfctl stat's command line. */
#pragma once

#include "cli/jobs/options.h"
#include "lib/stat/format.h"

struct stat_options {
    struct job_options job;
    char *events;
    char *cgroups;     /* -G */
    char *each_cgroup; /* --for-each-cgroup */
    bool per_cpu, no_inherit, append, plain_numbers;
    unsigned detail;
    uint64_t interval_ns, interval_count;
    uint64_t repeat; /* 0 for ever */
    const char *output;
    int output_fd;
    enum stat_format format;
    const char *separator;
};

/* Exits on wrong usage. Afterwards `events` is set, and the job is system-wide unless it has tasks. */
void stat_options_parse(struct stat_options *options, int argc, char **argv);

void stat_options_release(struct stat_options *options);
