/* Gives each CPU, or each thread, one ring that all its events share; with --overwrite, a second for the
 * samples. */

#include <sys/ioctl.h>

#include "daemon/record/source.h"
#include "lib/base/units.h"

#define DEFAULT_BYTES (1 << 20)
#define DEFAULT_THREAD_BYTES (512 << 10)
#define DEFAULT_LARGE_BYTES (4 << 20) /* for copies of stacks, and for trace */
#define SHARE_OF_MEMORY 4

struct mapper {
    struct drain *drain;
    struct map owners; /* from a place to the job_event_fd that has mapped its ring */
    size_t size, bytes_left;
    bool only_counting;
    struct reason *reason;
};

static size_t whole_pages(uint64_t bytes)
{
    size_t size = (size_t)getpagesize();
    while (size < bytes)
        size *= 2;
    return size;
}

size_t source_ring_size(const struct record_request *request)
{
    bool dwarf = request->sampling.call_graph == CALL_GRAPH_DWARF;
    size_t usual = request->per_thread ? DEFAULT_THREAD_BYTES : dwarf ? DEFAULT_LARGE_BYTES : DEFAULT_BYTES;
    return whole_pages(request->buffer_bytes ?: usual);
}

static int add_ring(struct mapper *mapper, const struct job_event_fd *fd, struct drain_ring ring,
                    size_t trace_size)
{
    struct drain *drain = mapper->drain;
    if (mapper->size + trace_size > mapper->bytes_left)
        return reason_set(mapper->reason, -ENOMEM,
                          "the buffers would take more than a quarter of this host's memory: lower -m");
    mapper->bytes_left -= mapper->size + trace_size;
    if (mapper->only_counting)
        return 0;
    if (array_reserve(&drain->rings, &drain->rings_capacity, drain->n_rings + 1, sizeof ring) < 0)
        return reason_set(mapper->reason, -ENOMEM, "%m");

    ring.fd = fd->fd;
    int r = ring_map(&ring.ring, fd->fd, mapper->size, ring.overwrite);
    if (r < 0)
        return reason_set(mapper->reason, r, "cannot map a buffer of %s: %m. Lower -m%s",
                          units_size(mapper->size).text, r == -EPERM ? ", or give perfd CAP_IPC_LOCK" : "");
    r = trace_size ? ring_map_aux(&ring.ring, fd->fd, trace_size) : 0;
    drain->rings[drain->n_rings++] = ring;
    if (r < 0)
        return reason_set(
            mapper->reason, r,
            "cannot map a trace buffer of %s: %m. Its sink may be missing, busy or out of a CPU's reach",
            units_size(trace_size).text);
    return 0;
}

static int attach(struct mapper *mapper, const struct job_event *event, size_t trace_size)
{
    for (struct job_event_fd *fd = event->fds; fd < event->fds + event->n_fds; fd++) {
        int place[] = {fd->cpu, fd->cpu < 0 ? fd->tid : -1, event->attr.write_backward};
        const struct job_event_fd *owner = map_get(&mapper->owners, place, sizeof place);
        if (owner) {
            if (!mapper->only_counting && ioctl(fd->fd, PERF_EVENT_IOC_SET_OUTPUT, owner->fd) < 0)
                return reason_set(mapper->reason, negative_errno(), "cannot give %s a buffer: %m",
                                  event->name);
            continue;
        }
        if (map_put(&mapper->owners, place, sizeof place, fd) < 0)
            return reason_set(mapper->reason, -ENOMEM, "%m");
        int r =
            add_ring(mapper, fd, (struct drain_ring){.cpu = place[0], .tid = place[1], .overwrite = place[2]},
                     trace_size);
        if (r < 0)
            return r;
    }
    return 0;
}

static int attach_all(struct mapper *mapper, const struct source *source,
                      const struct record_request *request)
{
    /* Only the trace event can make an AUX buffer, so the rings must be its own. */
    int r = source->trace ? attach(mapper, source->trace,
                                   whole_pages(request->trace_buffer_bytes ?: DEFAULT_LARGE_BYTES))
                          : 0;
    for (size_t i = 0; r == 0 && i <= source->tracking; i++)
        if (&source->events.events[i] != source->trace)
            r = attach(mapper, &source->events.events[i], 0);
    map_clear(&mapper->owners, NULL);
    return r;
}

int source_map_rings(struct source *source, const struct record_request *request, struct reason *reason)
{
    struct mapper mapper = {
        .drain = &source->drain,
        .size = source_ring_size(request),
        .bytes_left = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize() / SHARE_OF_MEMORY,
        .reason = reason,
    };
    /* A refusal must not first take that quarter. */
    struct mapper counter = mapper;
    counter.only_counting = true;
    int r = attach_all(&counter, source, request) ?: attach_all(&mapper, source, request);
    if (r < 0 || !source->has_twins)
        return r;
    r = exits_new_from_twins(&source->events, &mapper.bytes_left, &source->exits);
    return r < 0 ? reason_set(reason, r, "cannot map the buffers for -s: %m. Name fewer events or threads")
                 : 0;
}
