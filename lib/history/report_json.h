/* A report as JSON: the reply of GetReport, and the output of perfctl report --json. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/history/report.h"

/* Everything up to the first row. The caller adds commas between rows, and "]}" after them. */
void report_json_add_head(const struct report *report, struct buffer *out);
void report_json_add_row(const struct report *report, size_t row, struct buffer *out);

/* Reads one reply. Further ones add their rows. */
int report_json_read(const char *text, struct report *report);
