/* One call of io.perfd.History.GetReport: its parameters, and its reply. */
#pragma once

#include <sys/queue.h>

#include "daemon/socket/server.h"
#include "lib/history/report.h"
#include "lib/names/filter.h"

extern const char report_description[];

TAILQ_HEAD(report_queue, report_request);

struct report_request {
    struct call *call; /* NULL once the client has left */
    struct report_query query;
    struct names_filter *filter;
    struct report report;
    bool replying;
    size_t next_row, end_row;
    struct report_queue *queue; /* where it waits for its turn, or NULL */
    TAILQ_ENTRY(report_request) link;
};

/* Fails the call and returns NULL if it cannot be served. */
struct report_request *report_request_new(struct call *call, struct json_object *parameters);
void report_request_free(struct report_request *request);

/* Sends `report` as the client takes it, and then frees the request. */
void report_request_reply(struct report_request *request);
