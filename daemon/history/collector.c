#include "daemon/history/collector.h"

#define FORGOTTEN_MAX 32768

static void add(struct census *census, const struct cgroup_identity *cgroup, struct census_cgroup entry,
                const uint64_t *self, const uint64_t *departed)
{
    const struct cgroup_names *names = cgroup_identity_names(cgroup);
    struct labels labels = {{cgroup->text, names->unit, names->slice, names->namespace, names->pod,
                             names->pod_uid, names->container, names->container_id}};
    census_add(census, entry, &labels, self, departed);
}

/* Records go oldest first, so that none stays whose parent's has gone. */
static void drop_oldest(struct collector *collector, size_t count)
{
    struct census *old = &collector->forgotten, kept = {0};
    census_start(&kept,
                 &(struct snapshot){.epoch = old->epoch, .events = old->events, .n_events = old->n_events});
    census_append(&kept, old, count);
    census_release(old);
    *old = kept;
    collector->n_taken -= MIN(count, collector->n_taken);
}

void collector_add_forgotten(struct collector *collector, struct cgroup_identity *cgroup,
                             const struct cgroup_identity *parent, const uint64_t *self,
                             const uint64_t *departed, size_t n_events, bool hidden)
{
    if (n_events != collector->forgotten.n_events) {
        drop_oldest(collector, collector->forgotten.n_cgroups);
        return;
    }
    if (collector->forgotten.n_cgroups == FORGOTTEN_MAX)
        drop_oldest(collector, FORGOTTEN_MAX / 2);
    names_get(collector->names, cgroup);
    add(&collector->forgotten, cgroup,
        (struct census_cgroup){cgroup->id, parent->id, .hidden = hidden, .forgotten = true}, self, departed);
}

void collector_reset(struct collector *collector, const struct snapshot *snapshot)
{
    collector_release(collector);
    census_start(&collector->forgotten, snapshot);
}

void collector_follow_events(struct collector *collector, const struct snapshot *snapshot)
{
    if (!census_has_events_of(&collector->forgotten, snapshot) || collector->forgotten.data.failed)
        collector_reset(collector, snapshot);
}

void collector_begin(struct collector *collector, const struct snapshot *snapshot, struct census *census)
{
    census_start(census, snapshot);
    collector_follow_events(collector, snapshot);
    names_get_all(collector->names, snapshot);
    census_append(census, &collector->forgotten, 0);
    collector->n_taken = collector->forgotten.n_cgroups;
}

int collector_complete(const struct snapshot *snapshot, struct census *census)
{
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->n_rows; row++)
        add(census, row->cgroup,
            (struct census_cgroup){row->cgroup->id, snapshot->rows[row->parent].cgroup->id,
                                   .hidden = row->hidden},
            row->self, row->departed);
    return census->data.failed ? -ENOMEM : 0;
}

void collector_written(struct collector *collector)
{
    if (collector->n_taken > 0)
        drop_oldest(collector, collector->n_taken);
}

void collector_release(struct collector *collector)
{
    census_release(&collector->forgotten);
    collector->n_taken = 0;
}
