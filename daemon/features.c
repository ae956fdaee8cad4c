#include <stddef.h>

#include "daemon/daemon.h"

/* Each comes after those that it uses. */
const struct feature *const daemon_features[] = {
    &counts_feature,
    &names_feature,
    &context_feature,
    &event_list_feature,
    &jobs_feature,
    &stat_feature,
    &record_feature,
    &tracing_feature,
    &history_feature,
    &http_feature,
    &metrics_feature,
    &profile_feature,
    NULL,
};
