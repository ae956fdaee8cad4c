/* A flame graph in one file: the page, the profile as JSON, and the script that draws it. */

#include "lib/base/text.h"
#include "lib/stacks/calltree.h"
#include "lib/stacks/tables.h"

__asm__(".pushsection .rodata.flamegraph, \"a\"\n"
        "flamegraph_page: .incbin \"lib/stacks/flamegraph.html\"\n.byte 0\n"
        "flamegraph_script: .incbin \"lib/stacks/flamegraph.js\"\n.byte 0\n"
        ".popsection");
extern const char flamegraph_page[] __attribute__((visibility("hidden")));
extern const char flamegraph_script[] __attribute__((visibility("hidden")));

static void add_string(struct buffer *json, const char *bytes)
{
    text_add_json_bytes(json, bytes, strlen(bytes));
}

static void add_side(const struct calltree *tree, enum side side, struct buffer *json)
{
    const struct stacks_info *info = &tree->sides[side]->info;
    AUTO(buffer_release) struct buffer about = {0};
    calltree_describe(tree, side, &about);
    buffer_add_text(json, "{\"title\":");
    add_string(json, info->title);
    buffer_add_text(json, ",\"about\":");
    add_string(json, buffer_string(&about) ?: "");
    buffer_add_text(json, ",\"unit\":");
    add_string(json, info->period ? "samples" : strcmp(info->unit, "count") == 0 ? info->type : info->unit);
    buffer_add_text(json, ",\"totals\":[");
    for (size_t i = 0; i < tree->count; i++) {
        buffer_add_text(json, i ? "," : "");
        buffer_add_decimal(json, tree->calls[i].total[side]);
    }
    buffer_add_text(json, "]}");
    json->failed |= about.failed;
}

static void add_profile(const struct calltree *tree, struct buffer *json)
{
    const struct stacks *joined = tree->joined;
    buffer_add_text(json, "{\"strings\":[");
    for (size_t i = 0; i < joined->strings.count; i++) {
        buffer_add_text(json, i ? "," : "");
        add_string(json, stacks_string(joined, i));
    }
    buffer_add_text(json, "],\"frames\":[");
    for (size_t i = 0; i < joined->frames.count; i++) {
        const struct frame_row *row = stacks_frame_row(joined, i);
        buffer_printf(json, "%s[%u,%u,%u]", i ? "," : "", row->name, row->file, row->kind);
    }
    buffer_add_text(json, "],\"calls\":[");
    for (size_t i = 0; i < tree->count; i++) {
        buffer_add_text(json, i ? "," : "");
        buffer_add_decimal(json, tree->calls[i].frame);
        buffer_add_char(json, ',');
        buffer_add_decimal(json, tree->calls[i].depth);
    }
    buffer_add_text(json, "],\"sides\":[");
    add_side(tree, SIDE_MAIN, json);
    if (tree->sides[SIDE_BASE]) {
        buffer_add_char(json, ',');
        add_side(tree, SIDE_BASE, json);
    }
    buffer_add_text(json, "]}");
}

/* Only "<" can end a script element or change how it is parsed, and JSON has it only within strings. */
static void add_script_safe(struct buffer *out, const char *json)
{
    for (const char *mark; (mark = strchr(json, '<')); json = mark + 1) {
        buffer_add(out, json, (size_t)(mark - json));
        buffer_add_text(out, "\\u003c");
    }
    buffer_add_text(out, json);
}

void calltree_html(const struct calltree *tree, struct buffer *out)
{
    AUTO(buffer_release) struct buffer json = {0};
    add_profile(tree, &json);
    buffer_add_text(out, flamegraph_page);
    buffer_add_text(out, "<script id=\"profile\" type=\"application/json\">");
    add_script_safe(out, buffer_string(&json) ?: "");
    buffer_printf(out, "</script>\n<script>\n%s</script>\n", flamegraph_script);
    out->failed |= json.failed;
}
