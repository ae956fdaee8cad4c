#include "lib/events/host.h"

#include <ctype.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/events/tracefs.h"
#include "lib/events/vendor.h"

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

int listing_read(int dir_fd, const char *path, struct listing *listing)
{
    *listing = (struct listing){0};
    int size = scandirat(dir_fd, path, &listing->entries, is_visible, versionsort);
    if (size < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : negative_errno();
    listing->size = (size_t)size;
    return 0;
}

void listing_release(struct listing *listing)
{
    for (size_t i = 0; i < listing->size; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

void host_release(struct host *host)
{
    free(host->pmus);
    if (host->has_tracefs)
        closep(&host->tracefs);
    vendor_close(host->vendor);
}

int host_read_pmu(const struct host *host, const struct pmu *pmu, const char *folder, const char *name,
                  const char *suffix, char **line)
{
    char path[PATH_MAX];
    int size = snprintf(path, sizeof path, "%s/%s/%s/%s%s", host->devices, pmu->name, folder, name, suffix);
    if (size >= PATH_MAX || strlen(name) > NAME_MAX - strlen(suffix) || name[0] == '.' || !name[0] ||
        strchr(name, '/'))
        return -ENOENT;
    int r = file_read_line(AT_FDCWD, path, line);
    if (r != -ENOENT)
        return r;
    for (char *at = strrchr(path, '/'); *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return file_read_line(AT_FDCWD, path, line);
}

static bool read_cpus(const struct host *host, struct pmu *pmu, const char *file)
{
    AUTO(freep) char *line = NULL;
    return host_read_pmu(host, pmu, ".", file, "", &line) == 0 && cpulist_parse(line, &pmu->cpus, NULL) == 0;
}

static bool read_pmu(const struct host *host, const char *name, struct pmu *pmu)
{
    AUTO(freep) char *type = NULL;
    *pmu = (struct pmu){0};
    if (!memccpy(pmu->name, name, '\0', sizeof pmu->name) ||
        host_read_pmu(host, pmu, ".", "type", "", &type) < 0)
        return false;
    pmu->type = (uint32_t)strtoul(type, NULL, 10);
    if (read_cpus(host, pmu, "cpus"))
        pmu->core = true;
    else if (read_cpus(host, pmu, "cpumask"))
        pmu->host_wide = strncmp(name, "arm_spe", strlen("arm_spe")) != 0; /* SPE follows tasks */
    else {
        pmu->all_cpus = true;
        pmu->core = strcmp(name, "cpu") == 0;
    }
    return true;
}

int host_load_pmus(struct host *host)
{
    if (host->has_pmus)
        return 0;
    AUTO(listing_release) struct listing names = {0};
    int r = listing_read(AT_FDCWD, host->devices, &names);
    if (r < 0)
        return r;
    host->pmus = calloc(names.size + 1, sizeof *host->pmus);
    if (!host->pmus)
        return -ENOMEM;
    for (size_t i = 0; i < names.size; i++)
        if (read_pmu(host, names.entries[i]->d_name, &host->pmus[host->n_pmus]))
            host->n_cores += host->pmus[host->n_pmus++].core;
    /* A sole kind of core also covers the CPUs that are offline now. */
    for (size_t i = 0; i < host->n_pmus; i++)
        host->pmus[i].all_cpus |= host->pmus[i].core && host->n_cores == 1;
    host->has_pmus = true;
    return 0;
}

const struct pmu *host_find_pmu(const struct host *host, const char *name)
{
    for (size_t i = 0; i < host->n_pmus; i++)
        if (strcmp(host->pmus[i].name, name) == 0)
            return &host->pmus[i];
    return NULL;
}

int host_tracefs(struct host *host)
{
    if (!host->has_tracefs)
        host->tracefs = tracefs_root_open(false, &host->tracefs_reason);
    host->has_tracefs = true;
    return host->tracefs;
}

struct vendor *host_vendor(struct host *host)
{
    if (!host->has_vendor)
        host->vendor = vendor_open();
    host->has_vendor = true;
    return host->vendor;
}
