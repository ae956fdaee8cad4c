/* Prometheus's HTTP API. Times are in milliseconds, as there. */
#pragma once

#include <curl/curl.h>

#include "lib/base/buffer.h"
#include "lib/varlink/message.h"

/* Set `url` and leave the rest zero. */
struct promapi {
    const char *url;
    CURL *curl;
};

void promapi_release(struct promapi *api);

struct promapi_times {
    uint64_t end_ms;
    uint64_t start_ms, step_ms; /* with a step, it is a range query */
};

/*
 * `series` gets the array of results, which the caller puts. -E2BIG if the server found the query too large.
 */
int promapi_query(struct promapi *api, const char *expression, struct promapi_times times,
                  struct json_object **series, struct reason *reason);

/* Of one result. A label that is absent is NULL. */
const char *promapi_label(struct json_object *result, const char *name);
double promapi_value(struct json_object *result);
