/* Tables in perf stat's three formats. */
#pragma once

#include <sys/resource.h>

#include "lib/base/buffer.h"
#include "lib/stat/table.h"

enum stat_format {
    STAT_TEXT,
    STAT_CSV,
    STAT_JSON,
};

struct stat_style {
    enum stat_format format;
    const char *separator;         /* for CSV */
    const char *thousands, *point; /* for text */
    bool terminal;                 /* CSV too shows control characters as escapes */
    bool intervals;
    unsigned runs; /* more than 1 shows the noise */

    /* perf's -G: event i is shown only for the i-th of these, or for the whole host past their end. */
    char **event_cgroups;
    size_t n_event_cgroups;

    /* May be NULL. Called between lines when there is a good deal of output, to take it and empty `out`. */
    void (*flush)(void *context, struct buffer *out);
    void *context;
};

void stat_format_table(struct buffer *out, const struct stat_style *style, const struct stat_table *table);

/* What the text format has around a table. `target` is as in "'make -j8'"; `usage` may be NULL. */
void stat_format_interval_heading(struct buffer *out, const struct stat_table *table);
void stat_format_heading(struct buffer *out, const struct stat_style *style, const char *target);
void stat_format_footing(struct buffer *out, const struct stat_style *style, double elapsed_ns, double noise,
                         const struct rusage *usage);
