#include "daemon/record/request.h"

#include "lib/jobs/names.h"
#include "lib/perfdata/writer.h"
#include "lib/varlink/members.h"

#define DEFAULT_STACK_BYTES 8192
#define BUFFER_BYTES_MAX (UINT64_C(1) << 30)

static int parse_numbers(struct record_request *request, struct json_object *parameters,
                         struct reason *reason)
{
    uint64_t stack_bytes;
    const struct {
        const char *member, *words;
        uint64_t *value;
        int64_t max;
    } numbers[] = {
        {"frequencyHz", "the frequency", &request->sampling.frequency_hz, INT64_MAX},
        {"period", "the period", &request->sampling.period, INT64_MAX},
        {"stackBytes", "a stack's bytes", &stack_bytes, SAMPLING_STACK_MAX},
        {"bufferBytes", "a buffer's bytes", &request->buffer_bytes, BUFFER_BYTES_MAX},
        {"traceBufferBytes", "a trace buffer's bytes", &request->trace_buffer_bytes, BUFFER_BYTES_MAX},
        {"switchBytes", "a file's bytes", &request->switch_bytes, INT64_MAX},
        {"switchNs", "a file's time", &request->switch_ns, INT64_MAX},
    };
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        int64_t value = member_int64(parameters, numbers[i].member);
        if (value < 0 || value > numbers[i].max)
            return reason_set(reason, -ERANGE, "%s must be from 0 to %jd, not %jd", numbers[i].words,
                              (intmax_t)numbers[i].max, (intmax_t)value);
        *numbers[i].value = (uint64_t)value;
    }
    request->sampling.stack_bytes = roundup(stack_bytes ?: DEFAULT_STACK_BYTES, 8);
    if (request->sampling.frequency_hz && request->sampling.period)
        return reason_set(reason, -EINVAL, "give a frequency or a period, not both");
    return 0;
}

static void parse_command_line(struct buffer *out, struct json_object *words)
{
    if (!words)
        return;
    perfdata_add_u32(out, json_object_array_length(words));
    for (size_t i = 0; i < json_object_array_length(words); i++) {
        AUTO(freep) char *word = name_from_json(json_object_array_get_idx(words, i));
        perfdata_add_string(out, word ?: "");
    }
}

int record_request_parse(struct record_request *request, struct json_object *parameters,
                         struct reason *reason)
{
    const char *events = member_string(parameters, "events");
    if (events && !(request->events = strdup(events)))
        return reason_set(reason, -ENOMEM, "%m");
    parse_command_line(&request->command_line, json_object_object_get(parameters, "commandLine"));

    struct sampling *sampling = &request->sampling;
    const char *call_graph = member_string(parameters, "callGraph");
    if (call_graph)
        sampling->call_graph = strcmp(call_graph, "dwarf") == 0 ? CALL_GRAPH_DWARF : CALL_GRAPH_FP;
    request->per_thread = member_flag(parameters, "perThread");
    request->piped = member_flag(parameters, "piped");
    sampling->inherit = !member_flag(parameters, "noInherit") && !request->per_thread;
    sampling->overwrite = member_flag(parameters, "overwrite");
    sampling->thread_counts = member_flag(parameters, "threadCounts");
    sampling->with_cpu = member_flag(parameters, "sampleCpu");
    sampling->with_address = member_flag(parameters, "sampleAddress");

    int r = parse_numbers(request, parameters, reason);
    request->switches_files =
        member_flag(parameters, "switchFiles") || request->switch_bytes || request->switch_ns;
    if (r == 0 && request->switches_files && request->piped)
        return reason_set(reason, -EINVAL, "piped output cannot be switched");
    return r;
}

void record_request_release(struct record_request *request)
{
    free(TAKE(request->events));
    buffer_release(&request->command_line);
}
