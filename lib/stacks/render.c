#include "lib/stacks/render.h"

#include <fnmatch.h>

#include "lib/stacks/calltree.h"
#include "lib/stacks/pprof.h"

static const struct {
    const char *name, *file_pattern;
    void (*write)(const struct calltree *tree, struct buffer *out);
} formats[] = {
    [RENDER_SUMMARY] = {"summary", "*.summary", calltree_summary},
    [RENDER_FOLDED] = {"folded", "*.@(folded|collapsed)", calltree_folded},
    [RENDER_PPROF] = {"pprof", "*.@(pprof|prof|pb)?(.gz)"},
    [RENDER_HTML] = {"html", "*.htm?(l)", calltree_html},
};

int render_parse_format(const char *name, enum render_format *format, struct reason *reason)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0) {
            *format = i;
            return 0;
        }
    return reason_set(reason, -EINVAL, "there is no format \"%s\": use summary, folded, pprof or html", name);
}

enum render_format render_format_of_path(const char *path, enum render_format otherwise)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (fnmatch(formats[i].file_pattern, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return i;
    return otherwise;
}

static int render_tree(enum render_format format, const struct stacks *stacks, const struct stacks *base,
                       struct buffer *out)
{
    AUTO(calltree_release) struct calltree tree = {0};
    int r = calltree_build(&tree, stacks, base, format == RENDER_FOLDED);
    if (r < 0)
        return r;
    formats[format].write(&tree, out);
    return buffer_string(out) ? 0 : -ENOMEM;
}

int render(enum render_format format, const struct stacks *stacks, const struct stacks *base,
           struct buffer *out, struct reason *reason)
{
    const struct stacks_info *after = stacks_info(stacks), *before = stacks_info(base ?: stacks);
    if (strcmp(after->type, before->type) != 0 || strcmp(after->unit, before->unit) != 0)
        return reason_set(reason, -EINVAL, "cannot compare a profile of %s (%s) with one of %s (%s)",
                          after->type, after->unit, before->type, before->unit);
    int r = format == RENDER_PPROF ? pprof_write(stacks, base, out) : render_tree(format, stacks, base, out);
    return r < 0 ? reason_set(reason, r, "cannot write the profile: %m") : 0;
}
