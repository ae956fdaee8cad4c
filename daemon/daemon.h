/* The daemon's state, and the features that make it up. */
#pragma once

#include <stdbool.h>

#include "lib/base/reason.h"

struct config_section;
struct json_object;

/* Everything here belongs to the loop's thread. Each feature sets its own member in `start`. */
struct daemon {
    struct event_base *base;
    struct workers *workers;
    struct config *config; /* replaced by a reload: keep no pointer into it */
    struct server *server;
    struct service *service;
    struct engine *engine; /* the always-on counts; the same object for the daemon's life */
    struct counts *counts;
    struct names *names;
    struct controllers *controllers;
    struct errands *event_list;
    struct jobs *jobs;
    struct recordings *recordings;
    struct tracing *tracing;
    struct history *history;
    struct http *http;
    struct metrics *metrics;
    struct profiler *profiler;
};

/* Features start in the order of daemon/features.c, before the loop runs, and stop in reverse. All hooks may
 * be NULL. */
struct feature {
    const struct config_section *settings;
    int (*start)(struct daemon *daemon, struct reason *reason);
    /* daemon->config is new and valid. On failure the feature carries on as it was. */
    int (*reload)(struct daemon *daemon, struct reason *reason);
    /* Adds a member to the "features" object of io.perfd.GetStatus. */
    void (*status)(struct daemon *daemon, struct json_object *features);
    /* Also called after a failed `start`. May block, as in workers_drain(). */
    void (*stop)(struct daemon *daemon);
};

extern const struct feature counts_feature, names_feature, jobs_feature, stat_feature, record_feature,
    tracing_feature, history_feature, http_feature, metrics_feature, profile_feature, context_feature,
    event_list_feature;

/* Ends with NULL. */
extern const struct feature *const daemon_features[];
