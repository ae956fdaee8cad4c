/* The command line of perfctl record. */
#pragma once

#include <json-c/json.h>

#include "cli/jobs/options.h"

struct record_options {
    struct job_options job;
    struct json_object *parameters; /* for io.perfd.Record.Run */
    char *events;
    const char *output;
    bool switches_files, quiet;
    uint64_t max_files;
};

/* Exits on wrong usage. */
void record_options_parse(struct record_options *options, int argc, char **argv);

/* Suits AUTO(). */
void record_options_release(struct record_options *options);
