/* The mean of repeated runs, and how far it can be trusted. */
#pragma once

#include "lib/base/map.h"
#include "lib/stat/table.h"

struct stat_moments {
    uint64_t n;
    double mean, squares;
};

/* Zeroed is empty. */
struct stat_repeat {
    struct map cgroups; /* runs may see different ones */
    struct stat_moments elapsed_ns;
};

/* All tables must have the same events and CPUs: -EINVAL if not. */
int stat_repeat_add(struct stat_repeat *repeat, const struct stat_table *table);

/* Replaces the cgroups and cells of the last run's table with the means. */
int stat_repeat_average(const struct stat_repeat *repeat, struct stat_table *table);

/* The standard error of the mean, in percent of it. */
double stat_moments_noise(const struct stat_moments *moments);

/* Suits AUTO(). */
void stat_repeat_release(struct stat_repeat *repeat);
