/* A report as a table, JSON or CSV, on standard output. */
#pragma once

#include "lib/history/report.h"

enum report_format {
    REPORT_TABLE,
    REPORT_JSON,
    REPORT_CSV,
};

int report_print(const struct report *report, enum report_by by, enum report_format format);
