/* Prometheus's text format. */
#pragma once

#include "lib/metrics/series.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition_options {
    bool native, cadvisor; /* the names under which cgroups' counts are served */
    bool context;
};

/* `snapshot` is that of the table's last update. */
void exposition_write(struct buffer *out, const struct series_table *table, const struct snapshot *snapshot,
                      const struct exposition_options *options);

/* Begins a family: a counter if its name ends in _total, else a gauge. */
void exposition_family(struct buffer *out, const char *name, const char *help);

/* Ends a sample's line. With `in_ns`, the value is written as seconds. */
void exposition_value(struct buffer *out, uint64_t value, bool in_ns);
