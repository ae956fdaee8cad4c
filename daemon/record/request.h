/* The parameters of io.perfd.Record.Run. */
#pragma once

#include <json-c/json.h>

#include "lib/base/buffer.h"
#include "lib/base/reason.h"
#include "lib/record/attrs.h"

struct record_request {
    char *events; /* NULL for the default */
    struct sampling sampling;
    uint64_t buffer_bytes, trace_buffer_bytes; /* for each ring; 0 for the default */
    bool per_thread, piped;
    bool switches_files;
    uint64_t switch_bytes, switch_ns; /* 0 for never */
    struct buffer command_line;       /* as the header's feature */
};

/* Release the request even if this fails. */
int record_request_parse(struct record_request *request, struct json_object *parameters,
                         struct reason *reason);
void record_request_release(struct record_request *request);
