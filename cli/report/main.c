/* perfctl report --prometheus. */

#include "cli/report/report.h"

int main(int argc, char **argv)
{
    return report_run(argc, argv, prometheus_report);
}
