/* Where events come from: the PMUs of sysfs, tracefs and libpfm. Each is opened when it is first needed. */
#pragma once

#include "lib/events/evlist.h"

#define HOST_DEVICES "/sys/bus/event_source/devices"

struct pmu {
    char name[64];
    uint32_t type;
    bool core;      /* counts the generic hardware events */
    bool host_wide; /* counts for a package or a device */
    bool all_cpus;
    struct cpulist cpus;
};

/* Set `devices` and leave the rest zero. */
struct host {
    const char *devices;
    bool has_pmus, has_tracefs, has_vendor;
    struct pmu *pmus; /* in natural order of their names */
    size_t n_pmus, n_cores;
    int tracefs; /* an fd or negative errno */
    struct reason tracefs_reason;
    struct vendor *vendor;
};

void host_release(struct host *host);

int host_load_pmus(struct host *host);
const struct pmu *host_find_pmu(const struct host *host, const char *name);

static inline bool host_pmu_has_type(const struct host *host, const struct pmu *pmu, uint32_t type)
{
    return type == pmu->type || (type == PERF_TYPE_RAW && pmu->core && host->n_cores == 1);
}

/* Reads FOLDER/NAME and SUFFIX of a PMU, in any letter case. -ENOENT if there is no such file. */
int host_read_pmu(const struct host *host, const struct pmu *pmu, const char *folder, const char *name,
                  const char *suffix, char **line);

/* Both stay the host's. The second is NULL if libpfm is not installed. */
int host_tracefs(struct host *host);
struct vendor *host_vendor(struct host *host);

/* The names in a folder, without those that start with a dot, in natural order. A missing folder is empty. */
struct listing {
    struct dirent **entries;
    size_t size;
};

int listing_read(int dir_fd, const char *path, struct listing *listing);
void listing_release(struct listing *listing);
