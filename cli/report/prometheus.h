#pragma once

#include "lib/base/reason.h"
#include "lib/history/report.h"

/* Fills an empty report from what the Prometheus at `url` has scraped from the fleet's daemons. */
int prometheus_report(const char *url, const struct report_query *query, struct report *report,
                      struct reason *reason);
