/* The PromQL behind the fleet report. */
#pragma once

#include "lib/base/buffer.h"

/* Every daemon serves it, so it also tells when a host was scraped. */
#define PROMQL_HOST "perfd_counting_start_time_seconds"

/* The `steps` steps that end at `end_ms`. With more than one, that must be a multiple of `step_ms`. */
struct promql_piece {
    uint64_t end_ms, step_ms, steps;
    const char *eventful; /* a quoted regular expression for the hosts of promql_eventful(); NULL for all */
    bool steady;          /* it is about the other hosts */
};

/* A `selector` lacks its closing brace, and ends with the opening one or a comma. */

/*
 * Appends the hosts on which a series began, ended or fell during the piece. Only they need following step by
 * step, which costs Prometheus many times more than a subtraction.
 */
void promql_eventful(struct buffer *out, const char *selector, struct promql_piece piece);

/* Appends what each series of a counter gained over the piece. */
void promql_gain(struct buffer *out, const char *selector, struct promql_piece piece);

/*
 * Appends a join that gives series by cgroup their `labels`, and drops those without. `wanted` are matchers
 * for perfd_cgroup_info, and `fallback`, which may be NULL, those for a cgroup that has no such names.
 */
void promql_join_names(struct buffer *out, const char *labels, const char *wanted, const char *fallback,
                       struct promql_piece piece);
