/* Turns the kernel's trace records into lines of text or JSON, or into a histogram. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/symbols/symtab.h"
#include "lib/trace/latency.h"
#include "lib/trace/layouts.h"
#include "lib/trace/leavers.h"
#include "lib/trace/pages.h"

struct printer;

/* What it points to must outlive the printer. */
struct printer_options {
    const struct layouts *layouts;
    const struct symtab *symbols;
    bool json;
    bool from_exec; /* shows nothing until a task is renamed, as an exec does */

    const char *const *roots, *const *muted; /* globs, ending with NULL; or NULL */
    int max_depth;
    uint64_t threshold_ns; /* if set, only the ends of calls that took this long are shown */
    bool without_interrupts;
    struct latency *latency; /* takes the calls' durations, instead of the output */
    struct leavers *leavers; /* or NULL */
};

int printer_new(const struct printer_options *options, struct printer **result);
void printer_free(struct printer *printer);

/* Appends at most one line. With `pages`, a call that returns in the next record is shown as one line. */
void printer_add(struct printer *printer, const struct record *record, struct pages *pages,
                 struct buffer *out);
