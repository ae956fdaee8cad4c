/* The client's side of trace and ftrace: runs the job, and passes its lines from a pipe to the output. */
#pragma once

#include "cli/jobs/run.h"
#include "lib/base/buffer.h"

struct relay_request {
    struct job_options job;
    const char *method;
    struct json_object *parameters;
    const char *output; /* a file; "-" for stdout; NULL for `default_fd` */
    int default_fd;
    bool json;
    /* Appends what follows the stream, from the last reply. May be NULL. */
    void (*report)(struct json_object *reply, bool json, struct buffer *out);
};

/* Suits AUTO(). */
void relay_request_release(struct relay_request *request);

/* Returns the exit status. */
int relay_run(struct relay_request *request);

/* For options: set a parameter, and add words that commas or spaces separate to a parameter's array. */
void relay_set_flag(struct relay_request *request, const char *member);
void relay_set_number(struct relay_request *request, const char *member, uint64_t value);
void relay_add_words(struct relay_request *request, const char *member, const char *words,
                     struct argp_state *state);

/* A number, perhaps with a fraction, of `unit_ns`; or a time with a unit of its own. */
uint64_t relay_parse_time(const char *text, uint64_t unit_ns, struct argp_state *state);
uint64_t relay_parse_size(const char *text, struct argp_state *state);
