/* The command line of perfctl profile. */
#pragma once

#include <json-c/json.h>

#include "cli/jobs/options.h"
#include "lib/stacks/render.h"

/* What --diff names. */
enum baseline {
    BASELINE_NONE,
    BASELINE_CGROUP,
    BASELINE_EARLIER,
    BASELINE_FILE,
};

struct profile_options {
    struct job_options job;
    const char *event;
    uint64_t frequency; /* 0 for the default */
    bool off_cpu, verbose, has_duration;

    bool past; /* from the continuous profile */
    uint64_t since_ns, until_ns;
    struct json_object *filter; /* the lists of lib/names/filter.h */

    const char *input, *output;
    enum render_format format;
    bool has_format;

    enum baseline baseline;
    const char *diff;
    uint64_t earlier_ns;
};

/* Exits on wrong usage. */
void profile_options_parse(struct profile_options *options, int argc, char **argv);
void profile_options_release(struct profile_options *options);
