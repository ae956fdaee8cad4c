#include <stddef.h>

#include "lib/base/basics.h"

struct feature;
#define WEAK(name) extern const char name __attribute__((weak))
WEAK(counts_feature);
WEAK(names_feature);
WEAK(context_feature);
WEAK(event_list_feature);
WEAK(jobs_feature);
WEAK(stat_feature);
WEAK(record_feature);
WEAK(tracing_feature);
WEAK(history_feature);
WEAK(http_feature);
WEAK(metrics_feature);
WEAK(profile_feature);

const void *daemon_features[13];

__attribute__((constructor)) static void collect(void)
{
    const void *all[] = {&counts_feature,  &names_feature, &context_feature, &event_list_feature,
                         &jobs_feature,    &stat_feature,  &record_feature,  &tracing_feature,
                         &history_feature, &http_feature,  &metrics_feature, &profile_feature};
    for (size_t i = 0, count = 0; i < ARRAY_SIZE(all); i++)
        if (all[i])
            daemon_features[count++] = all[i];
}
