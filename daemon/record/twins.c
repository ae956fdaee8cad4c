#include "daemon/record/twins.h"

#include "lib/perfdata/records.h"

/* A twin's rings share this much, within the limits for one. */
#define TWIN_BYTES (4 << 20)
#define RING_BYTES_MIN (16 << 10)
#define RING_BYTES_MAX (256 << 10)

struct twin_ring {
    struct ring ring;
    struct exit_place place;
};

struct twin_record {
    struct perfdata_thread start;
    uint64_t value, enabled_ns, running_ns;
};

int twins_add(struct job_events *events)
{
    for (size_t i = 0, n_events = events->n_events, leader = 0; i < n_events; i++) {
        const struct job_event model = events->events[i];
        if (model.leader == i)
            leader = events->n_events;
        if (!model.attr.inherit_stat || !model.pmu || model.system_wide)
            continue;
        struct perf_event_attr attr = model.pmu->attr;
        attr.sample_period = attr.freq = attr.precise_ip = 0;
        attr.inherit = attr.inherit_stat = attr.watermark = 1;
        attr.wakeup_watermark = RING_BYTES_MIN / 4;
        attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        if (job_events_add(events, model.name, &attr) < 0)
            return -ENOMEM;
        struct job_event *twin = &events->events[events->n_events - 1];
        twin->spec = model.spec;
        twin->pmu = model.pmu;
        twin->leader = leader;
        twin->watched = true;
        events->events[i].twin = events->n_events - 1;
        events->events[i].attr.inherit_stat = 0;
    }
    return 0;
}

static int compare_places(const void *a, const void *b)
{
    const struct job_event_fd *x = a, *y = b;
    return x->tid - y->tid ?: x->cpu - y->cpu;
}

const struct job_event_fd *twins_counter(const struct job_event_fd *fd)
{
    if (!fd->event->twin)
        return fd;
    const struct job_event *twin = &fd->event->owner->events[fd->event->twin];
    return bsearch(fd, twin->fds, twin->n_fds, sizeof *fd, compare_places);
}

static int add_ring(struct twins *twins, const struct job_event_fd *fd, struct exit_place place,
                    size_t *bytes_left)
{
    size_t size = (size_t)getpagesize();
    while (size < RING_BYTES_MIN || (size < RING_BYTES_MAX && size * fd->event->n_fds < TWIN_BYTES))
        size *= 2;
    if (size > *bytes_left ||
        array_reserve(&twins->rings, &twins->capacity, twins->n_rings + 1, sizeof *twins->rings) < 0)
        return -ENOMEM;
    *bytes_left -= size;
    struct twin_ring *made = &twins->rings[twins->n_rings++];
    *made = (struct twin_ring){.place = place};
    return ring_map(&made->ring, fd->fd, size, false);
}

int twins_map(struct twins *twins, struct job_events *events, size_t *bytes_left)
{
    int r = 0;
    for (struct exit_place place = {0}; place.event < events->n_events; place.event++) {
        struct job_event *event = &events->events[place.event];
        if (!event->twin)
            continue;
        event->attr.inherit_stat = 1;
        for (place.fd = 0; r == 0 && place.fd < event->n_fds; place.fd++) {
            const struct job_event_fd *fd = twins_counter(&event->fds[place.fd]);
            r = fd ? add_ring(twins, fd, place, bytes_left) : 0;
        }
    }
    return r;
}

void twins_release(struct twins *twins)
{
    for (size_t i = 0; i < twins->n_rings; i++)
        ring_unmap(&twins->rings[i].ring);
    free(twins->rings);
    *twins = (struct twins){0};
}

uint64_t twins_drain(struct twins *twins, int (*add)(void *context, void *counts, size_t size), void *context)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < twins->n_rings; i++) {
        struct ring *ring = &twins->rings[i].ring;
        struct ring_span span = ring_unread(ring);
        struct twin_record scratch; /* a twin's other record, of a loss, is smaller */
        const union perfdata_record *record;
        for (size_t at = 0; (record = ring_span_next(&span, &at, &scratch));) {
            if (record->header.type == PERF_RECORD_LOST)
                lost += record->lost.lost;
            if (record->header.type != PERF_RECORD_READ)
                continue;
            const struct twin_record *got = (const void *)record;
            struct exit_counts counts = {twins->rings[i].place, got->start.pid, got->start.tid, got->value,
                                         got->enabled_ns,       got->running_ns};
            add(context, &counts, sizeof counts);
        }
        /* A ring tells of a loss only with its next record, which may never come: a full one counts as one.
         */
        lost += ring_unread(ring).size + sizeof(struct twin_record) >= ring->size;
        ring_consume(ring, &span);
    }
    return lost;
}
