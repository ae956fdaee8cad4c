/* perfctl list: the events that this host has. */

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/counts/notes.h"
#include "cli/filter.h"
#include "cli/usage.h"
#include "lib/base/text.h"
#include "lib/varlink/members.h"

#define NAME_WIDTH 42

enum {
    OPTION_JSON = 256
};

struct options {
    struct json_object *parameters;
    bool all, json, resolve;
};

static const struct {
    const char *name, *short_name, *title;
} kinds[] = {
    {"software", "sw", "Software events"},        {"hardware", "hw", "Hardware events"},
    {"cache", "hwcache", "Cache events"},         {"pmu", "pmu", "Events that PMUs name"},
    {"tracepoint", "tracepoints", "Tracepoints"}, {"vendor", "pfm", "Vendor events"},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case 'a':
        options->all = true;
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case 'e':
        if (options->resolve)
            argp_error(state, "give -e once, with commas between the events");
        options->resolve = true;
        return json_object_object_add(options->parameters, "events", json_object_new_string(argument))
                   ? ENOMEM
                   : 0;
    case ARGP_KEY_ARG:
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
            if (strcasecmp(argument, kinds[i].name) == 0 || strcasecmp(argument, kinds[i].short_name) == 0)
                return filter_add(options->parameters, "kinds", kinds[i].name);
        return filter_add(options->parameters, "patterns", argument);
    case ARGP_KEY_END:
        if (options->resolve && json_object_object_length(options->parameters) > 1)
            argp_error(state, "-e goes with no kind or pattern");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void add(struct buffer *out, const char *before, const char *text, const char *after)
{
    if (!text)
        return;
    buffer_add_text(out, before);
    text_add_printable(out, text, strlen(text));
    buffer_add_text(out, after);
}

static void show_event(struct buffer *out, struct json_object *event)
{
    size_t start = out->size;
    add(out, "  ", member_string(event, "name"), "");
    add(out, " or ", member_string(event, "alias"), "");
    add(out, " (", member_string(event, "unit"), ")");
    const char *unavailable = member_string(event, "unavailable"),
               *about = unavailable ?: member_string(event, "description");
    if (about)
        buffer_printf(out, "%*s", MAX(NAME_WIDTH - (int)(out->size - start), 2), "");
    add(out, unavailable ? "unavailable: " : "", about, "");
    buffer_add_char(out, '\n');
}

static void show_kind(struct buffer *out, struct json_object *events, size_t kind, bool all)
{
    size_t shown = 0, left_out = 0;
    const char *why = NULL;
    for (size_t i = 0; i < json_object_array_length(events); i++) {
        struct json_object *event = json_object_array_get_idx(events, i);
        if (strcmp(member_string(event, "kind"), kinds[kind].name) != 0)
            continue;
        if (shown + left_out == 0)
            buffer_printf(out, "%s%s:\n", out->size ? "\n" : "", kinds[kind].title);
        if (!all && member_string(event, "unavailable")) {
            why = member_string(event, "unavailable");
            left_out++;
            continue;
        }
        show_event(out, event);
        shown++;
    }
    if (left_out > 0 && shown == 0)
        add(out, "  none: ", why, "\n");
    else if (left_out > 0)
        buffer_printf(out, "  (this host lacks %zu more, which --all shows)\n", left_out);
}

static void show_resolved(struct buffer *out, struct json_object *events, size_t index)
{
    struct json_object *event = json_object_array_get_idx(events, index);
    size_t leader = member_uint64(event, "leader");
    add(out, "", member_string(event, "name"), "");
    add(out, ", in ", member_string(event, "unit"), "");
    if (member_double(event, "scale") != 1)
        add(out, ", scaled by ", member_string(event, "scale"), "");
    if (leader != index)
        add(out, ", grouped with ", member_string(json_object_array_get_idx(events, leader), "name"), "");
    buffer_add_text(out, member_flag(event, "hostWide") ? ", for the host\n" : "\n");
    add(out, "  unavailable: ", member_string(event, "unavailable"), "\n");

    struct json_object *pmus = json_object_object_get(event, "pmus");
    for (size_t i = 0; i < json_object_array_length(pmus); i++) {
        struct json_object *pmu = json_object_array_get_idx(pmus, i);
        add(out, "  ", member_string(pmu, "name"), ":");
        json_object_object_foreach (json_object_object_get(pmu, "attr"), field, value) {
            add(out, " ", field, "=");
            add(out, "", json_object_get_string(value), "");
        }
        struct json_object *cpus = json_object_object_get(pmu, "cpus");
        for (size_t j = 0; j < list_length(cpus); j++)
            add(out, j ? "," : " on CPUs ", json_object_get_string(json_object_array_get_idx(cpus, j)), "");
        buffer_add_char(out, '\n');
    }
}

int command_list(int argc, char **argv)
{
    static const struct argp_option table[] = {
        {"all", 'a', NULL, 0, "Also list the events that this host lacks, each with its reason"},
        {"event", 'e', "LIST", 0, "Show what these events mean on this host"},
        {"json", OPTION_JSON, NULL, 0, "Print the reply as one JSON object"},
        {0},
    };
    static const struct argp argp = {table, parse_option, "[KIND...] [PATTERN...]",
                                     "List the events that this host has.\v"
                                     "KIND is software, hardware, cache, pmu, tracepoint or vendor. "
                                     "A PATTERN is a part of a name, or a glob."};
    struct options options = {json_object_new_object()};
    if (!options.parameters)
        return complain("%m");
    usage_parse(&argp, argc, argv, &options);
    options.all |= json_object_object_get(options.parameters, "patterns") != NULL;

    AUTO(json_object_putp) struct json_object *reply = NULL;
    struct reason reason;
    if (client_ask(options.resolve ? "io.perfd.Events.Resolve" : "io.perfd.Events.List", options.parameters,
                   &reply, &reason) < 0)
        return complain("%s", reason.text);
    AUTO(buffer_release) struct buffer out = {0};
    if (options.json) {
        buffer_printf(&out, "%s\n", json_object_to_json_string_ext(reply, VARLINK_JSON_FLAGS));
        return print_output(&out);
    }
    struct json_object *events = json_object_object_get(reply, "events");
    for (size_t i = 0; options.resolve && i < json_object_array_length(events); i++)
        show_resolved(&out, events, i);
    for (size_t kind = 0; !options.resolve && kind < ARRAY_SIZE(kinds); kind++)
        show_kind(&out, events, kind, options.all);
    add(&out, "\nNo tracepoints: ", member_string(reply, "noTracepoints"), "\n");
    add(&out, "\nNo vendor events: ", member_string(reply, "noVendorEvents"), "\n");
    return print_output(&out) ?: json_object_array_length(events) > 0 ? 0 : complain("no event matches");
}
