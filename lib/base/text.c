#include "lib/base/text.h"

#include <ctype.h>
#include <stdlib.h>

#define REPLACEMENT "\xef\xbf\xbd"
#define REPLACEMENT_SIZE 3

/* The size of the well-formed sequence at `at`, or 0. mbrtowc() would depend on the locale. */
static size_t sequence_size(const char *at, const char *end)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)*at;
    if (lead < 0x80)
        return 1;
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || size > (size_t)(end - at))
        return 0;
    uint32_t code = lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    return code < least[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : size;
}

enum escapes {
    ESCAPE_STRAY = 1,
    ESCAPE_JSON = 2,
    ESCAPE_TERMINAL = 4,
};

static bool needs_escape(const char *at, size_t size, unsigned escapes)
{
    unsigned char lead = (unsigned char)*at;
    if (size == 0)
        return true;
    if (escapes & ESCAPE_TERMINAL)
        return lead < 0x20 || lead == 0x7f || (lead == 0xc2 && (unsigned char)at[1] < 0xa0);
    if (size == REPLACEMENT_SIZE)
        return (escapes & ESCAPE_STRAY) && memcmp(at, REPLACEMENT, size) == 0;
    return (escapes & ESCAPE_JSON) && (lead < 0x20 || lead == '"' || lead == '\\');
}

static void add_escape(struct buffer *out, unsigned char byte, unsigned escapes)
{
    if (escapes & ESCAPE_TERMINAL)
        buffer_printf(out, "\\x%02x", byte);
    else if (byte >= 0x80)
        buffer_printf(out, REPLACEMENT "%02x", byte);
    else if (byte < 0x20)
        buffer_printf(out, "\\u%04x", byte);
    else
        buffer_add(out, (char[]){'\\', (char)byte}, 2);
}

/* Passes over blocks that no form escapes, as nearly all names are. */
static const char *skip_plain(const char *at, const char *end)
{
    for (signed char block __attribute__((vector_size(16))); (size_t)(end - at) >= sizeof block;
         at += sizeof block) {
        memcpy(&block, at, sizeof block);
        block = (block < 0x20) | (block == 0x7f) | (block == '"') | (block == '\\');
        uint64_t halves[2];
        memcpy(halves, &block, sizeof halves);
        if (halves[0] | halves[1])
            break;
    }
    return at;
}

static inline void add_escaped(struct buffer *out, const char *bytes, size_t size, unsigned escapes)
{
    const char *run = bytes, *end = bytes + size;
    for (const char *at = skip_plain(bytes, end); at < end;) {
        size_t step = sequence_size(at, end);
        if (!needs_escape(at, step, escapes)) {
            at += step;
            continue;
        }
        /* What is left of an escaped sequence is stray bytes, and is escaped in turn. */
        buffer_add(out, run, (size_t)(at - run));
        add_escape(out, (unsigned char)*at, escapes);
        run = ++at;
    }
    buffer_add(out, run, (size_t)(end - run));
}

void text_from_bytes(struct buffer *out, const char *bytes, size_t size)
{
    add_escaped(out, bytes, size, ESCAPE_STRAY);
}

void text_to_bytes(struct buffer *out, const char *text)
{
    for (const char *mark; (mark = strstr(text, REPLACEMENT));) {
        const char *hex = mark + REPLACEMENT_SIZE;
        bool escape = isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1]);
        buffer_add(out, text, (size_t)((escape ? mark : hex) - text));
        if (escape)
            buffer_add_char(out, (char)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16));
        text = escape ? hex + 2 : hex;
    }
    buffer_add_text(out, text);
}

static void add_quoted(struct buffer *out, const char *bytes, size_t size, unsigned escapes)
{
    buffer_add_char(out, '"');
    add_escaped(out, bytes, size, ESCAPE_JSON | escapes);
    buffer_add_char(out, '"');
}

void text_add_json(struct buffer *out, const char *text)
{
    add_quoted(out, text, strlen(text), 0);
}

void text_add_json_bytes(struct buffer *out, const char *bytes, size_t size)
{
    add_quoted(out, bytes, size, ESCAPE_STRAY);
}

void text_add_printable(struct buffer *out, const char *bytes, size_t size)
{
    add_escaped(out, bytes, size, ESCAPE_TERMINAL);
}
