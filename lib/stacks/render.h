/* A profile, or the difference between two, in the format that a user chose. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/reason.h"
#include "lib/stacks/stacks.h"

enum render_format {
    RENDER_SUMMARY, /* the hottest functions, for a terminal */
    RENDER_FOLDED,
    RENDER_PPROF,
    RENDER_HTML,
};

/* "summary", "folded", "pprof" or "html", in any letter case. */
int render_parse_format(const char *name, enum render_format *format, struct reason *reason);

/* The format that a file's name suggests (.html, .folded, .pprof, .pb.gz, ...), or `otherwise`. */
enum render_format render_format_of_path(const char *path, enum render_format otherwise);

/* Appends `stacks`, or, if `base` is not NULL, how it differs from that. */
int render(enum render_format format, const struct stacks *stacks, const struct stacks *base,
           struct buffer *out, struct reason *reason);
