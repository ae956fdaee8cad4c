/* Reports from the history. A period belongs to the report that holds its end, so adjacent reports add up. */
#pragma once

#include "lib/history/census.h"
#include "lib/history/db.h"
#include "lib/history/report.h"
#include "lib/names/filter.h"

/* The sorted census adds the time since the last write. `filter` may be NULL. */
void query_report(struct db *db, const struct census *census, const struct report_query *query,
                  const struct names_filter *filter, struct report *report);
