/* perfctl report. Loading libcurl takes longer than most reports, so the fleet's is a program of its own. */
#pragma once

#include "cli/report/prometheus.h"

/* Without `ask_fleet`, --prometheus runs that program. */
int report_run(int argc, char **argv, __typeof__(prometheus_report) *ask_fleet);
