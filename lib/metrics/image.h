/*
 * A table of series as bytes, for the next process on this boot. Were a restarted daemon to serve anything
 * less than before, Prometheus would take it for a reset and count the whole value again.
 */
#pragma once

#include "lib/metrics/series.h"

void image_write(const struct series_table *table, struct buffer *out);

/*
 * Replaces the table with one for the snapshot's events, in which those that the image shares keep their
 * values. An image of another epoch gives an empty table. So does a damaged one or one of another version,
 * with -EBADMSG.
 */
int image_read(struct series_table *table, const struct snapshot *snapshot, const char *bytes, size_t size);
