#include "lib/history/census.h"

#include <zlib.h>

void census_start(struct census *census, const struct snapshot *snapshot)
{
    census->time_ns = snapshot->time_ns;
    census->monotonic_ns = snapshot->monotonic_ns;
    census->epoch = snapshot->epoch;
    census->events = calloc(snapshot->n_events + 1, sizeof *census->events);
    census->data.failed |= !census->events;
    for (; census->events && census->n_events < snapshot->n_events; census->n_events++)
        census->events[census->n_events] = snapshot->events[census->n_events];
}

/* The data of each cgroup is its counts, its labels with a NUL after each, and NULs up to a whole word. */
static void finish_cgroup(struct census *census, struct census_cgroup cgroup)
{
    struct buffer *data = &census->data;
    cgroup.labels_at = cgroup.counts_at + census->n_events * sizeof(uint64_t);
    buffer_add(data, &(uint64_t){0}, -data->size % sizeof(uint64_t));
    cgroup.labels_size = data->size - cgroup.labels_at;
    if (array_reserve(&census->cgroups, &census->capacity, census->n_cgroups + 1, sizeof cgroup) < 0)
        data->failed = true;
    if (!data->failed)
        census->cgroups[census->n_cgroups++] = cgroup;
}

void census_add(struct census *census, struct census_cgroup cgroup, const struct labels *labels,
                const uint64_t *self, const uint64_t *departed)
{
    cgroup.counts_at = census->data.size;
    for (size_t e = 0; e < census->n_events; e++)
        buffer_add(&census->data, &(uint64_t){self[e] + departed[e]}, sizeof(uint64_t));
    for (size_t i = 0; i < LABEL_COUNT; i++) {
        const char *label = labels->of[i] ?: "";
        buffer_add(&census->data, label, strlen(label) + 1);
    }
    finish_cgroup(census, cgroup);
}

bool census_has_events_of(const struct census *census, const struct snapshot *snapshot)
{
    if (census->n_events != snapshot->n_events || census->epoch != snapshot->epoch)
        return false;
    for (size_t e = 0; e < census->n_events; e++)
        if (census->events[e].generation != snapshot->events[e].generation ||
            strcmp(census->events[e].name, snapshot->events[e].name) != 0)
            return false;
    return true;
}

void census_append(struct census *census, const struct census *other, size_t first)
{
    if (other->data.failed)
        return;
    for (size_t i = first; i < other->n_cgroups; i++) {
        struct census_cgroup cgroup = other->cgroups[i];
        cgroup.counts_at = census->data.size;
        buffer_add(&census->data, census_counts(other, i),
                   other->n_events * sizeof(uint64_t) + cgroup.labels_size);
        finish_cgroup(census, cgroup);
    }
}

static int compare_ids(const void *left, const void *right)
{
    const struct census_cgroup *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

void census_sort(struct census *census)
{
    struct census_cgroup *cgroups = census->cgroups;
    if (census->n_cgroups == 0)
        return;
    qsort(cgroups, census->n_cgroups, sizeof *cgroups, compare_ids);
    size_t last = 0;
    for (size_t i = 1; i < census->n_cgroups; i++) {
        if (cgroups[i].id != cgroups[last].id)
            cgroups[++last] = cgroups[i];
        else if (!cgroups[i].forgotten)
            cgroups[last] = cgroups[i];
    }
    census->n_cgroups = last + 1;
}

ssize_t census_find(const struct census *census, uint64_t id)
{
    const struct census_cgroup *found =
        bsearch(&(struct census_cgroup){id}, census->cgroups, census->n_cgroups, sizeof *found, compare_ids);
    return found ? found - census->cgroups : -1;
}

const uint64_t *census_counts(const struct census *census, size_t cgroup)
{
    return (const uint64_t *)(census->data.data + census->cgroups[cgroup].counts_at);
}

struct labels census_labels(const struct census *census, size_t cgroup)
{
    struct labels labels;
    const char *label = census->data.data + census->cgroups[cgroup].labels_at;
    for (size_t i = 0; i < LABEL_COUNT; i++, label += strlen(label) + 1)
        labels.of[i] = *label ? label : NULL;
    return labels;
}

uint64_t census_labels_hash(const struct census *census, size_t cgroup)
{
    const struct census_cgroup *entry = &census->cgroups[cgroup];
    return crc32_z(0, (const Bytef *)census->data.data + entry->labels_at, entry->labels_size);
}

void census_release(struct census *census)
{
    free(census->events);
    free(census->cgroups);
    buffer_release(&census->data);
    *census = (struct census){0};
}
