/* perfctl status */

#include <ctype.h>
#include <inttypes.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/counts/notes.h"
#include "cli/usage.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/varlink/members.h"

#define OPTION_JSON 256
#define LABEL "%-10s"

static void add_text(struct buffer *out, const char *text)
{
    text_add_printable(out, text, strlen(text));
}

static void add_counting(struct json_object *status, struct buffer *out)
{
    char since[64];
    struct tm date;
    strftime(since, sizeof since, "%F %T %Z",
             localtime_r(&(time_t){member_uint64(status, "epoch") / NS_PER_S}, &date));
    buffer_printf(out, LABEL "%s, pid %" PRIu64 ", up %s\n", "perfd", member_text(status, "version"),
                  member_uint64(status, "pid"),
                  units_duration((double)member_uint64(status, "uptimeNs")).text);
    buffer_printf(out, LABEL "on %" PRIu64 " CPUs since %s%s%s\n", "counting", member_uint64(status, "cpus"),
                  since, member_uint64(status, "adopted") ? ", across restarts" : "",
                  member_uint64(status, "paused") ? "; hardware events are paused" : "");
    buffer_printf(out, LABEL "%" PRIu64 " of at most %" PRIu64 ", and %" PRIu64 " removed; v%" PRIu64 " at ",
                  "cgroups", member_uint64(status, "cgroups"), member_uint64(status, "maxCgroups"),
                  member_uint64(status, "removedCgroups"), member_uint64(status, "cgroupVersion"));
    add_text(out, member_text(status, "mount"));

    buffer_printf(out, "\n" LABEL, "events");
    struct json_object *events = json_object_object_get(status, "events");
    for (size_t i = 0, shown = 0; i < list_length(events); i++) {
        struct json_object *event = json_object_array_get_idx(events, i);
        if (strcmp(member_text(event, "status"), "unsupported") == 0)
            continue;
        buffer_add_text(out, shown++ ? ", " : "");
        add_text(out, member_text(event, "name"));
    }
    buffer_add_char(out, '\n');
}

static void add_cost(struct json_object *status, struct buffer *out)
{
    double cpu_ns = (double)member_uint64(status, "cpuNs");
    buffer_printf(out, LABEL "%s of CPU (%.3f%%), %s resident, %s in BPF maps\n", "cost",
                  units_duration(cpu_ns).text, 100 * cpu_ns / (double)(member_uint64(status, "uptimeNs") + 1),
                  units_size((double)member_uint64(status, "residentBytes")).text,
                  units_size((double)member_uint64(status, "mapBytes")).text);
    buffer_printf(out, LABEL "%" PRIu64 " connected, %" PRIu64 " dropped\n", "clients",
                  member_uint64(status, "connections"), member_uint64(status, "droppedConnections"));
}

/* "fileBytes": 2048 reads "file 2.00 KiB". */
static void add_figure(const char *key, struct json_object *value, struct buffer *out)
{
    size_t size = strlen(key);
    bool is_time = size > 2 && strcmp(key + size - 2, "Ns") == 0;
    bool is_size = size >= 5 && strcasecmp(key + size - 5, "Bytes") == 0;
    size -= is_time ? 2 : is_size ? 5 : 0;
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, isupper((unsigned char)key[i]) ? " %c" : "%c", tolower((unsigned char)key[i]));
    buffer_add_text(out, size ? " " : "");
    add_text(out, is_time   ? units_duration(json_object_get_double(value)).text
                  : is_size ? units_size(json_object_get_double(value)).text
                            : json_object_get_string(value) ?: "none");
}

static void add_feature(const char *name, struct json_object *feature, struct buffer *out,
                        struct buffer *warnings)
{
    const char *separator = "";
    buffer_printf(out, LABEL, name);
    json_object_object_foreach (feature, key, value) {
        if (strcmp(key, "problem") == 0) {
            buffer_printf(warnings, "Warning: %s: ", name);
            add_text(warnings, member_text(feature, key));
            buffer_add_char(warnings, '\n');
            continue;
        }
        buffer_add_text(out, separator);
        add_figure(key, value, out);
        separator = ", ";
    }
    buffer_add_char(out, '\n');
}

static void add_warnings(struct json_object *status, struct buffer *out)
{
    if (member_uint64(status, "untrackedCgroups"))
        buffer_printf(out,
                      "Warning: %" PRIu64
                      " cgroups have no counts of their own, and their work is charged to the "
                      "nearest tracked ancestor. Raise MaxCgroups in perfd.conf.\n",
                      member_uint64(status, "untrackedCgroups"));
    if (member_uint64(status, "staleNs"))
        buffer_printf(out, "The share of isolated CPUs is up to %s old.\n",
                      units_duration((double)member_uint64(status, "staleNs")).text);
    notes_add(json_object_object_get(status, "events"), out);
}

static void add_status(struct json_object *status, struct buffer *out)
{
    AUTO(buffer_release) struct buffer warnings = {0};
    add_counting(status, out);
    add_cost(status, out);
    struct json_object *features = json_object_object_get(status, "features");
    if (json_object_is_type(features, json_type_object)) {
        json_object_object_foreach (features, name, feature)
            if (json_object_is_type(feature, json_type_object))
                add_feature(name, feature, out, &warnings);
    }
    add_warnings(status, &warnings);
    if (warnings.size > 0)
        buffer_printf(out, "\n%s", buffer_string(&warnings) ?: "");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    if (key != OPTION_JSON)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

int command_status(int argc, char **argv)
{
    static const struct argp_option table[] = {
        {"json", OPTION_JSON, NULL, 0, "Print the reply as one JSON object"}, {0}};
    static const struct argp argp = {table, parse_option,
                                     .doc = "Show the daemon's health and its own cost."};
    bool json = false;
    usage_parse(&argp, argc, argv, &json);

    AUTO(json_object_putp) struct json_object *status = NULL;
    AUTO(buffer_release) struct buffer out = {0};
    struct reason reason;
    if (client_ask("io.perfd.GetStatus", NULL, &status, &reason) < 0)
        return complain("%s", reason.text);
    if (json)
        buffer_printf(&out, "%s\n", json_object_to_json_string_ext(status, VARLINK_JSON_FLAGS));
    else
        add_status(status, &out);
    return print_output(&out);
}
