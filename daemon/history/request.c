#include "daemon/history/request.h"

#include <malloc.h>

#include "lib/history/report_json.h"
#include "lib/varlink/members.h"
#include "lib/varlink/message.h"

#define FLUSH_BYTES (96 << 10)
#define REPLY_BYTES (1 << 20)
#define ESCAPED_MAX 6 /* what one byte can become in JSON */
#define ROW_MEMORY 200
#define TRIM_ROWS 500

const char report_description[] =
    "# What cgroups have used over time.\n"
    "interface io.perfd.History\n\n"
    "type Span (sinceNs: int, untilNs: int)\n"
    "type Event (name: string, unit: string, scale: ?float, measuredNs: ?int, hostWide: ?bool)\n"
    "type Row (key: string, counts: [string]int)\n\n"
    "# The reply's times say what it really covers. With `more`, rows come in replies of at most 1 MiB.\n"
    "method GetReport(\n"
    "  sinceNs: ?int, untilNs: ?int, by: ?(cgroup, unit, slice, namespace, pod, container),\n"
    "  " NAMES_FILTER_IDL "\n"
    ") -> (sinceNs: int, untilNs: int, gaps: []Span, events: []Event, total: [string]int, rows: []Row)\n";

struct report_request *report_request_new(struct call *call, struct json_object *parameters)
{
    struct json_object *until = json_object_object_get(parameters, "untilNs");
    int64_t since_ns = member_int64(parameters, "sinceNs");
    int64_t until_ns = until ? json_object_get_int64(until) : INT64_MAX;
    if (since_ns < 0 || until_ns < since_ns) {
        call_fail(call, -EINVAL, "the period must not begin before 1970, nor end before it begins");
        return NULL;
    }
    const char *by = member_string(parameters, "by") ?: "cgroup";
    AUTO(freep) struct report_request *request = calloc(1, sizeof *request);
    struct reason reason;
    int r = request ? names_filter_new(parameters, &request->filter, &reason)
                    : reason_set(&reason, -ENOMEM, "%m");
    if (r < 0) {
        call_fail(call, r, "%s", reason.text);
        return NULL;
    }
    request->call = call;
    request->query = (struct report_query){(uint64_t)since_ns, (uint64_t)until_ns, report_by_parse(by)};
    return TAKE(request);
}

void report_request_free(struct report_request *request)
{
    names_filter_free(request->filter);
    bool large = request->report.n_rows > TRIM_ROWS;
    report_release(&request->report);
    free(request);
    if (large)
        malloc_trim(0);
}

/* A reply says at its start whether another follows, so its rows are chosen by their greatest size. */
static void begin_reply(struct report_request *request)
{
    const struct report *report = &request->report;
    AUTO(buffer_release) struct buffer head = {0};
    report_json_add_head(report, &head);
    size_t counts_size = sizeof "{\"key\":\"\",\"counts\":{}},",
           size = head.size + sizeof VARLINK_CONTINUES "]}}";
    for (size_t e = 0; e < report->n_events; e++)
        counts_size += strlen(report->events[e].name) * ESCAPED_MAX + DECIMAL_MAX + sizeof "\"\":";
    for (; request->end_row < report->n_rows; request->end_row++) {
        size += strlen(report->rows[request->end_row]->key) * ESCAPED_MAX + counts_size;
        if (size > REPLY_BYTES && request->end_row > request->next_row && call_wants_more(request->call))
            break;
    }
    struct buffer *out =
        call_begin_reply(request->call, request->end_row < report->n_rows ? REPLY_CONTINUES : REPLY_LAST);
    buffer_add(out, head.data ?: "", head.size);
    out->failed |= head.failed;
    request->replying = true;
}

static void go_on(void *context)
{
    struct report_request *request = context;
    do {
        if (!request->replying)
            begin_reply(request);
        struct buffer *out = call_output(request->call);
        while (request->next_row < request->end_row && out->size < FLUSH_BYTES) {
            report_json_add_row(&request->report, request->next_row++, out);
            if (request->next_row < request->end_row)
                buffer_add_char(out, ',');
        }
        if (request->next_row < request->end_row)
            continue;
        buffer_add_text(out, "]}");
        call_end_reply(request->call);
        request->replying = false;
        if (request->next_row == request->report.n_rows) {
            report_request_free(request);
            return;
        }
    } while (call_flush(request->call));
}

static void on_cancelled(void *context)
{
    report_request_free(context);
}

void report_request_reply(struct report_request *request)
{
    const struct report *report = &request->report;
    call_set_hooks(request->call, &(struct call_hooks){on_cancelled, go_on, request});
    call_set_held_bytes(request->call, report->n_rows * (ROW_MEMORY + report->n_events * sizeof(uint64_t)));
    go_on(request);
}
