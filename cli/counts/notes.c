#include "cli/counts/notes.h"

#include "cli/usage.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/varlink/members.h"

double event_scale(struct json_object *event)
{
    struct json_object *scale = json_object_object_get(event, "scale");
    return scale ? json_object_get_double(scale) : 1;
}

static void add_text(struct buffer *out, const char *text)
{
    text_add_printable(out, text, strlen(text));
}

static void describe(struct json_object *event, struct reason *note)
{
    struct json_object *coverage = json_object_object_get(event, "coverage");
    struct json_object *host = json_object_object_get(event, "host");
    const char *unit = member_text(event, "unit");
    note->text[0] = '\0';
    if (host)
        reason_format(note, 0, "; %s%s%s for the whole host",
                      units_of_event(json_object_get_double(host) * event_scale(event), unit).text,
                      unit[0] && strcmp(unit, "ns") != 0 ? " " : "", strcmp(unit, "ns") != 0 ? unit : "");
    if (member_text(event, "reason")[0])
        reason_format(note, 0, "%s; %s", note->text, member_text(event, "reason"));
    if (coverage && json_object_get_double(coverage) < 0.999)
        reason_format(note, 0, "%s; measured %.1f%% of the time", note->text,
                      100 * json_object_get_double(coverage));
}

void notes_add(struct json_object *events, struct buffer *out)
{
    size_t n_events = list_length(events);
    for (size_t i = 0; i < n_events; i++) {
        struct reason note, next = {""};
        describe(json_object_array_get_idx(events, i), &note);
        if (!note.text[0])
            continue;
        if (i + 1 < n_events)
            describe(json_object_array_get_idx(events, i + 1), &next);
        add_text(out, member_text(json_object_array_get_idx(events, i), "name"));
        if (strcmp(note.text, next.text) == 0) {
            buffer_add_text(out, ", ");
            continue;
        }
        note.text[0] = ':';
        add_text(out, note.text);
        buffer_add_text(out, ".\n");
    }
}

int print_output(struct buffer *out)
{
    if (out->failed)
        return complain("%s", strerror(ENOMEM));
    if (out->size > 0)
        fwrite(out->data, 1, out->size, stdout);
    out->size = 0;
    return EXIT_SUCCESS;
}
