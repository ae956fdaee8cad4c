#include "lib/varlink/cursor.h"

#include "lib/varlink/message.h"

static bool fail(struct cursor *cursor)
{
    *cursor = (struct cursor){"", true};
    return false;
}

static bool expect(struct cursor *cursor, char byte)
{
    if (*cursor->at != byte)
        return fail(cursor);
    cursor->at++;
    return true;
}

void cursor_enter(struct cursor *cursor, char bracket)
{
    expect(cursor, bracket);
}

bool cursor_item(struct cursor *cursor)
{
    char next = *cursor->at;
    if (next == '\0')
        return fail(cursor);
    cursor->at += next == ',' || next == ']' || next == '}';
    return next != ']' && next != '}';
}

bool cursor_member(struct cursor *cursor, struct quoted *name)
{
    if (!cursor_item(cursor))
        return false;
    *name = cursor_quoted(cursor);
    return expect(cursor, ':');
}

struct quoted cursor_quoted(struct cursor *cursor)
{
    const char *start = cursor->at;
    for (const char *end = *start == '"' ? start : NULL; end && (end = strchr(end + 1, '"'));) {
        const char *backslash = end;
        while (backslash[-1] == '\\')
            backslash--;
        if ((end - backslash) % 2 == 0) {
            cursor->at = end + 1;
            return (struct quoted){start, (size_t)(cursor->at - start)};
        }
    }
    fail(cursor);
    return (struct quoted){"\"\"", 2};
}

const char *quoted_decode(struct quoted quoted, struct buffer *out)
{
    out->size = 0;
    if (!memchr(quoted.text, '\\', quoted.size)) {
        buffer_add(out, quoted.text + 1, quoted.size - 2);
        return buffer_string(out);
    }
    buffer_add(out, quoted.text, quoted.size);
    AUTO(json_object_putp)
    struct json_object *string = buffer_string(out) ? json_tokener_parse(out->data) : NULL;
    out->size = 0;
    if (!string)
        return NULL;
    buffer_add_text(out, json_object_get_string(string));
    return buffer_string(out);
}

const char *cursor_string(struct cursor *cursor, struct buffer *out)
{
    const char *text = quoted_decode(cursor_quoted(cursor), out);
    if (!text)
        fail(cursor);
    return text ?: "";
}

uint64_t cursor_unsigned(struct cursor *cursor)
{
    const char *at = cursor->at;
    uint64_t value = 0;
    for (; *at >= '0' && *at <= '9'; at++)
        value = value * 10 + (uint64_t)(*at - '0');
    if (at == cursor->at)
        return fail(cursor);
    cursor->at = at;
    return value;
}

double cursor_double(struct cursor *cursor)
{
    char *end;
    double value = strtod(cursor->at, &end);
    if (end == cursor->at)
        return fail(cursor);
    cursor->at = end;
    return value;
}

bool cursor_bool(struct cursor *cursor)
{
    bool value = *cursor->at == 't';
    cursor_skip(cursor);
    return value;
}

void cursor_skip(struct cursor *cursor)
{
    size_t depth = 0;
    do {
        char next = *cursor->at;
        if (next == '"') {
            cursor_quoted(cursor);
        } else if (next == '{' || next == '[') {
            depth++;
            cursor->at++;
        } else if (depth > 0 && (next == '}' || next == ']')) {
            depth--;
            cursor->at++;
        } else {
            size_t size = strcspn(cursor->at, depth > 0 ? "\"{}[]" : ",}]");
            cursor->at += size;
            if (size == 0)
                fail(cursor);
        }
    } while (depth > 0 && !cursor->failed);
}
