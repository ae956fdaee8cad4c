#include "cli/counts/listing.h"

#include "cli/counts/notes.h"
#include "lib/varlink/cursor.h"
#include "lib/varlink/members.h"

struct reader {
    struct listing *listing;
    struct cursor cursor;
    struct buffer text;
    const char *names[SNAPSHOT_EVENTS_MAX];
};

int listing_find_event(const struct listing *listing, const char *name)
{
    for (size_t e = 0; e < listing->n_events; e++)
        if (strcmp(member_text(json_object_array_get_idx(listing->events, e), "name"), name) == 0)
            return (int)e;
    return -1;
}

static void read_events(struct reader *reader)
{
    struct listing *listing = reader->listing;
    if (!listing->events) {
        listing->events = json_tokener_parse(reader->cursor.at);
        if (json_object_is_type(listing->events, json_type_array))
            listing->n_events = MIN(json_object_array_length(listing->events), SNAPSHOT_EVENTS_MAX);
    }
    cursor_skip(&reader->cursor);
    for (size_t e = 0; e < listing->n_events; e++)
        reader->names[e] = member_text(json_object_array_get_idx(listing->events, e), "name");
}

/* Members come in the order of the events, so the search goes on from the last one found. */
static bool next_event(struct reader *reader, size_t *event)
{
    struct quoted name;
    if (!cursor_member(&reader->cursor, &name))
        return false;
    if (*event < reader->listing->n_events && quoted_is(name, reader->names[*event]))
        return true;
    const char *decoded = quoted_decode(name, &reader->text);
    while (decoded && *event < reader->listing->n_events && strcmp(reader->names[*event], decoded) != 0)
        ++*event;
    reader->cursor.failed |= !decoded || *event >= reader->listing->n_events;
    return !reader->cursor.failed;
}

static void read_member(struct reader *reader, struct quoted name, struct listed *row)
{
    struct cursor *cursor = &reader->cursor;
    if (quoted_is(name, "path") && !row->path) {
        row->path = strdup(cursor_string(cursor, &reader->text));
    } else if (quoted_is(name, "id")) {
        row->removed = cursor_unsigned(cursor) == 0;
    } else if (quoted_is(name, reader->listing->self ? "self" : "total")) {
        cursor_enter(cursor, '{');
        for (size_t e = 0; next_event(reader, &e); e++) {
            row->values[e] = cursor_unsigned(cursor);
            row->measured |= UINT64_C(1) << e;
        }
    } else if (quoted_is(name, "coverage")) {
        cursor_enter(cursor, '{');
        for (size_t e = 0; next_event(reader, &e); e++)
            row->estimated |= (uint64_t)(cursor_double(cursor) < 0.999) << e;
    } else {
        cursor_skip(cursor);
    }
}

static int read_rows(struct reader *reader)
{
    struct listing *listing = reader->listing;
    cursor_enter(&reader->cursor, '[');
    while (cursor_item(&reader->cursor)) {
        if (array_reserve(&listing->rows, &listing->capacity, listing->n_rows + 1, sizeof *listing->rows) < 0)
            return -ENOMEM;
        struct listed *row = calloc(1, sizeof *row + listing->n_events * sizeof *row->values);
        if (!row)
            return -ENOMEM;
        listing->rows[listing->n_rows++] = row;
        cursor_enter(&reader->cursor, '{');
        for (struct quoted name; cursor_member(&reader->cursor, &name);)
            read_member(reader, name, row);
        if (!row->path)
            return reader->cursor.failed ? -EBADMSG : -ENOMEM;
    }
    return 0;
}

int listing_add_reply(struct listing *listing, const char *parameters)
{
    struct reader reader = {.listing = listing, .cursor.at = parameters};
    bool have_events = false;
    int r = 0;
    cursor_enter(&reader.cursor, '{');
    for (struct quoted name; r == 0 && cursor_member(&reader.cursor, &name);) {
        if (quoted_is(name, "events")) {
            read_events(&reader);
            have_events = true;
        } else if (quoted_is(name, "cgroups") && have_events) {
            r = read_rows(&reader);
        } else {
            cursor_skip(&reader.cursor);
        }
    }
    buffer_release(&reader.text);
    return r == 0 && (reader.cursor.failed || listing->n_events == 0) ? -EBADMSG : r;
}

void listing_release(struct listing *listing)
{
    for (size_t i = 0; i < listing->n_rows; i++) {
        free(listing->rows[i]->path);
        free(listing->rows[i]);
    }
    free(listing->rows);
    json_object_put(listing->events);
}
