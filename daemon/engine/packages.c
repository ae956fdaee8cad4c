#include "daemon/engine/packages.h"

#include <stdatomic.h>
#include <string.h>

/* Twice this must fit into FileDescriptorStoreMax, beside the engine's other fds. */
#define KEPT_MAX 1024

struct store_name {
    char text[32];
};

static struct store_name store_name(uint32_t bank, size_t index)
{
    struct store_name name;
    snprintf(name.text, sizeof name.text, "package-%u-%zu", bank, index);
    return name;
}

int packages_add(struct packages *packages, int fd, const struct planned *planned)
{
    int r = array_reserve(&packages->events, &packages->capacity, packages->n_events + 1,
                          sizeof *packages->events);
    if (r == 0)
        packages->events[packages->n_events++] = (struct package_event){fd, planned};
    return r;
}

void packages_release(struct packages *packages)
{
    free(packages->events);
    *packages = (struct packages){0};
}

void packages_keep(const struct packages *packages, const struct ledger *ledger,
                   const struct engine_store *store)
{
    for (size_t i = 0; i < MIN(packages->n_events, KEPT_MAX); i++)
        store->keep(store->context, store_name(!ledger->package_bank, i).text, packages->events[i].fd);
}

/* One that cannot be read stands still. */
static struct reading read_event(const struct package_event *event)
{
    struct {
        uint64_t count, enabled, running;
    } value;
    if (read(event->fd, &value, sizeof value) != sizeof value)
        return event->last;
    return (struct reading){value.count, value.running, value.enabled - value.running};
}

static struct reading difference(const struct reading *now, const struct reading *before)
{
    return (struct reading){now->count - before->count, now->covered_ns - before->covered_ns,
                            now->missed_ns - before->missed_ns};
}

static void take_baseline(struct package_event *event, struct reading *sum)
{
    event->last = event->scaled_until = read_event(event);
    sum->count += event->last.count;
    sum->covered_ns += event->last.covered_ns;
    sum->missed_ns += event->last.missed_ns;
}

void packages_begin(struct packages *packages, struct ledger *ledger)
{
    struct kept_package *bank = ledger->packages[!ledger->package_bank];
    memset(bank, 0, sizeof *ledger->packages);
    for (uint32_t i = 0; i < packages->n_events; i++) {
        struct package_event *event = &packages->events[i];
        event->seat = (unsigned)event->planned->seat_index;
        struct kept_package *kept = &bank[event->seat];
        if (kept->n_fds++ == 0)
            kept->first = i;
        kept->generation = event->planned->seat.generation;
        take_baseline(event, &kept->raw);
    }
    atomic_signal_fence(memory_order_seq_cst);
    ledger->package_bank = !ledger->package_bank;
}

void packages_read(struct packages *packages, struct ledger *ledger)
{
    for (struct package_event *event = packages->events; event < packages->events + packages->n_events;
         event++) {
        struct reading now = read_event(event), step = difference(&now, &event->last);
        ledger_add_host(ledger, event->seat, &step, scaling_advance(&event->scaled_until, &now));
        event->last = now;
    }
}

static int adopt_seat(struct packages *packages, struct ledger *ledger, unsigned seat,
                      const struct engine_store *store)
{
    const struct kept_package *kept = &ledger->packages[ledger->package_bank][seat];
    struct reading now = {0}, before = kept->raw;
    uint32_t n_found = 0;
    for (uint32_t i = kept->first; i < kept->first + kept->n_fds; i++) {
        AUTO(closep) int fd = store->take(store->context, store_name(ledger->package_bank, i).text);
        if (fd < 0)
            continue;
        if (packages_add(packages, fd, NULL) < 0)
            return -ENOMEM;
        take_fd(&fd);
        packages->events[packages->n_events - 1].seat = seat;
        take_baseline(&packages->events[packages->n_events - 1], &now);
        n_found++;
    }
    if (n_found == kept->n_fds && now.count >= before.count && now.covered_ns >= before.covered_ns) {
        struct reading step = difference(&now, &before);
        ledger_add_host(ledger, seat, &step, scaling_advance(&before, &now));
    }
    return 0;
}

int packages_adopt(struct packages *packages, struct ledger *ledger, const struct engine_store *store)
{
    int r = 0;
    for (unsigned seat = 0; r == 0 && seat < COUNTERS_MAX; seat++) {
        uint64_t generation = ledger->packages[ledger->package_bank][seat].generation;
        if (generation && generation == ledger->seats[seat].generation)
            r = adopt_seat(packages, ledger, seat, store);
    }
    return r;
}
