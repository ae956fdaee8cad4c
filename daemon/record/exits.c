#include "daemon/record/exits.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <sys/wait.h>

#include "bpf/exits.skel.h"
#include "daemon/record/twins.h"
#include "lib/record/attrs.h"

struct exits {
    const struct job_events *events;
    struct twins twins;
    struct exits_bpf *program; /* NULL with twins */
    struct ring_buffer *ring;
    struct buffer records;
    uint64_t lost;
};

bool exits_are_reported_by_kernel(void)
{
    struct perf_event_attr attr = attrs_dummy();
    /* Without an event that is not inherited, the child may trade its copy for the original. */
    AUTO(closep) int anchor = evspec_open("dummy", &attr, 0, -1, -1, 0, NULL);
    attr.inherit = attr.inherit_stat = 1;
    AUTO(closep) int fd = evspec_open("dummy", &attr, 0, sched_getcpu(), -1, 0, NULL);
    AUTO(ring_unmap) struct ring ring = {0};
    if (anchor < 0 || fd < 0 || ring_map(&ring, fd, (size_t)getpagesize(), false) < 0)
        return false;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, NULL, 0)) == child && ring_unread(&ring).size > 0;
}

void exits_add_record(struct buffer *out, const struct job_event_fd *fd, const struct exit_counts *counts)
{
    const struct job_event *event = fd->event;
    /* As read() gives them. A member of an :S group is written as a group of one. Nothing was lost. */
    struct {
        struct perfdata_thread start;
        uint64_t words[6];
    } record = {{{PERF_RECORD_READ}, counts->pid, counts->tid}};
    bool grouped = event->attr.read_format & PERF_FORMAT_GROUP;
    uint64_t *word = record.words;
    *word++ = grouped ? 1 : counts->value;
    *word++ = counts->enabled_ns;
    *word++ = counts->running_ns;
    if (grouped)
        *word++ = counts->value;
    *word++ = fd->id;
    word += !!(event->attr.read_format & PERF_FORMAT_LOST);
    perfdata_add_record(out, &record, (size_t)((char *)word - (char *)&record), NULL, &event->attr,
                        &(struct perfdata_sample_id){counts->pid, counts->tid, fd->cpu, .id = fd->id});
}

static int add_record(void *context, void *data, size_t size)
{
    struct exits *exits = context;
    const struct exit_counts *counts = data;
    exits_add_record(&exits->records, &exits->events->events[counts->place.event].fds[counts->place.fd],
                     counts);
    return 0;
}

static int add_places(const struct exits *exits)
{
    const struct job_events *events = exits->events;
    int r = 0, places = bpf_map__fd(exits->program->maps.places);
    for (struct exit_place place = {0}; place.event < events->n_events; place.event++) {
        const struct job_event *event = &events->events[place.event];
        for (place.fd = 0; r == 0 && event->attr.inherit_stat && place.fd < event->n_fds; place.fd++)
            r = bpf_map_update_elem(places, &event->fds[place.fd].id, &place, BPF_ANY);
    }
    return r;
}

DEFINE_CLEANUP(struct exits *, exits_free)

int exits_new(const struct job_events *events, struct exits **exits)
{
    AUTO(exits_freep) struct exits *made = calloc(1, sizeof *made);
    if (!made || !(made->program = exits_bpf__open()))
        return negative_errno();
    made->events = events;
    size_t n_fds = 0;
    for (size_t i = 0; i < events->n_events; i++)
        n_fds += events->events[i].n_fds;
    int r = bpf_map__set_max_entries(made->program->maps.places, (uint32_t)n_fds);
    r = r ?: exits_bpf__load(made->program) ?: add_places(made) ?: exits_bpf__attach(made->program);
    if (r < 0)
        return r;
    made->ring = ring_buffer__new(exits_fd(made), add_record, made, NULL);
    if (!made->ring)
        return negative_errno();
    *exits = TAKE(made);
    return 0;
}

int exits_new_from_twins(struct job_events *events, size_t *bytes_left, struct exits **exits)
{
    AUTO(exits_freep) struct exits *made = calloc(1, sizeof *made);
    int r = made ? twins_map(&made->twins, events, bytes_left) : -ENOMEM;
    if (r < 0)
        return r;
    made->events = events;
    *exits = TAKE(made);
    return 0;
}

void exits_free(struct exits *exits)
{
    if (!exits)
        return;
    twins_release(&exits->twins);
    ring_buffer__free(exits->ring);
    exits_bpf__destroy(exits->program);
    buffer_release(&exits->records);
    free(exits);
}

int exits_fd(const struct exits *exits)
{
    return exits->program ? bpf_map__fd(exits->program->maps.exits) : -1;
}

int exits_drain(struct exits *exits, struct drain *drain, struct perfdata_writer *writer)
{
    exits->records.size = 0;
    drain->tally.lost += twins_drain(&exits->twins, add_record, exits);
    if (exits->program) {
        ring_buffer__consume(exits->ring);
        uint64_t lost = __atomic_load_n(&exits->program->bss->lost, __ATOMIC_RELAXED);
        drain->tally.lost += lost - exits->lost;
        exits->lost = lost;
    }
    return drain_add_records(drain, writer, &exits->records);
}
