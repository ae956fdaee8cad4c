/* /debug/pprof/profile, which Parca and Pyroscope scrape as they do a Go program's. */
#pragma once

#include "daemon/http/http.h"
#include "daemon/profile/continuous/continuous.h"

#define SCRAPE_PATH "/debug/pprof/profile"

struct scrapes {
    struct daemon *daemon;
    struct continuous *continuous;
    LIST_HEAD(, scrape) waiting; /* for their seconds to pass */
    unsigned count;
};

/* An HTTP handler, whose context is a struct scrapes. */
void scrape_begin(struct http_request *request, void *scrapes);

/* Fails those that wait. */
void scrapes_cancel(struct scrapes *scrapes);
