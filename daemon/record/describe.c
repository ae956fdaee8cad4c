/* What a file says besides the rings' records: its header, its opening records and its closing ones. */

#include <signal.h>

#include "daemon/record/own_counts.h"
#include "daemon/record/source.h"
#include "lib/proc/ids.h"
#include "lib/record/features.h"

#define FLUSH_BYTES (256 << 10)

static int describe_event(struct source *source, const struct job_event *event,
                          struct perfdata_event *described)
{
    *described = (struct perfdata_event){event->attr, calloc(event->n_fds + 1, sizeof(uint64_t)),
                                         event->n_fds, event->name};
    if (!described->ids)
        return -ENOMEM;
    for (size_t i = 0; i < event->n_fds; i++)
        described->ids[i] = event->fds[i].id;

    /* Snapshots are written oldest first. */
    described->attr.write_backward = 0;
    if (event->attr.inherit && event->attr.sample_type & PERF_SAMPLE_READ) {
        described->attr.inherit = 0;
        return totals_add_group(&source->drain.totals, described);
    }
    return 0;
}

int source_describe(struct source *source, const struct record_request *request, struct reason *reason)
{
    size_t n_events = source->tracking + 1, n_tracepoints = 0;
    AUTO(freep) size_t *leaders = calloc(n_events, sizeof *leaders);
    AUTO(freep) const char **tracepoints = calloc(n_events, sizeof *tracepoints);
    source->described = calloc(n_events, sizeof *source->described);
    if (!leaders || !tracepoints || !source->described)
        return reason_set(reason, -ENOMEM, "%m");

    for (size_t i = 0; i < n_events; i++) {
        const struct job_event *event = &source->events.events[i];
        if (describe_event(source, event, &source->described[i]) < 0)
            return reason_set(reason, -ENOMEM, "%m");
        leaders[i] = event->leader;
        if (event->spec && event->spec->tracepoint)
            tracepoints[n_tracepoints++] = event->spec->tracepoint;
    }

    source->identifier.attr = &source->described[source->tracking].attr;
    source->drain.add_mapping = identifier_add_mapping;
    source->drain.context = &source->identifier;

    struct perfdata_description *description = &source->description;
    *description = (struct perfdata_description){source->described, n_events};
    features_describe_host(description);
    features_describe_groups(description, leaders);
    if (request->command_line.size)
        buffer_add(&description->features[PERFDATA_FEATURE_CMDLINE], request->command_line.data,
                   request->command_line.size);
    return n_tracepoints ? features_describe_tracepoints(description, tracepoints, n_tracepoints, reason) : 0;
}

struct opening {
    struct source *source;
    struct perfdata_writer *writer;
    struct buffer records;
    unsigned hidden;
};

static int add_process(pid_t pid, void *context)
{
    struct opening *opening = context;
    struct source *source = opening->source;
    if (existing_add_process(&opening->records, &source->described[source->tracking], pid,
                             source->before_exec) < 0)
        opening->hidden++;
    if (opening->records.size < FLUSH_BYTES)
        return 0;
    int r = drain_add_existing(&source->drain, opening->writer, &opening->records);
    opening->records.size = 0;
    return r;
}

static pid_t pid_of(const struct map_entry *entry)
{
    pid_t pid;
    memcpy(&pid, map_key(entry), sizeof pid);
    return pid;
}

int source_write_opening(struct source *source, struct perfdata_writer *writer, unsigned *hidden)
{
    struct opening opening = {source, writer};
    if (source->trace) {
        drain_add_clock(&source->drain, &opening.records);
        cs_etm_info_add(&opening.records, &source->trace_info);
    }
    existing_add_kernel(&opening.records, &source->described[source->tracking], source->kernel);
    int r = perfdata_writer_add_buffer(writer, &opening.records);
    opening.records.size = 0;

    if (r == 0 && source->all_processes)
        r = proc_visit_processes(add_process, &opening);
    for (const struct map_entry *entry = source->pids.head; r == 0 && entry; entry = map_next(entry))
        r = add_process(pid_of(entry), &opening);
    if (r == 0)
        r = drain_add_existing(&source->drain, writer, &opening.records);
    buffer_release(&opening.records);
    source->before_exec = false;
    *hidden = opening.hidden;
    return r;
}

void source_forget_exited(struct source *source)
{
    for (struct map_entry *entry = source->pids.head, *next; entry; entry = next) {
        next = map_next(entry);
        pid_t pid = pid_of(entry);
        if (kill(pid, 0) < 0 && errno == ESRCH)
            map_remove(&source->pids, &pid, sizeof pid);
    }
}

/* What read() gives: for a group, the number of members and the times come first. */
struct reading {
    struct perfdata_thread start;
    uint64_t words[];
};

/* Returns the number of records that the event lost. */
static uint64_t close_fd(const struct source *source, const struct job_event_fd *fd, struct reading *reading,
                         struct buffer *out)
{
    const struct perf_event_attr *attr = &fd->event->attr;
    ssize_t size = read(fd->fd, reading->words, PERFDATA_RECORD_MAX / 2);
    if (size <= 0)
        return 0;

    struct perfdata_sample_id id = {fd->pid, fd->tid, fd->cpu, .id = fd->id};
    uint64_t lost =
        source->sampling.reads_lost ? reading->words[attr->read_format & PERF_FORMAT_GROUP ? 5 : 4] : 0;
    if (lost)
        perfdata_add_record(out, &(struct perfdata_number){{PERF_RECORD_LOST_SAMPLES}, lost},
                            sizeof(struct perfdata_number), NULL, attr, &id);
    if (attr->inherit_stat && !attr->inherit && fd->tid > 0) {
        reading->start = (struct perfdata_thread){{PERF_RECORD_READ}, id.pid, id.tid};
        perfdata_add_record(out, reading, sizeof *reading + (size_t)size, NULL, attr, &id);
    }
    return lost;
}

int source_write_closing(struct source *source, struct perfdata_writer *writer)
{
    AUTO(buffer_release) struct buffer records = {0};
    AUTO(freep) struct reading *reading = malloc(PERFDATA_RECORD_MAX);
    if (!reading)
        return -ENOMEM;

    uint64_t lost = 0;
    for (size_t i = 0; i < source->tracking; i++) {
        const struct job_event *event = &source->events.events[i];
        bool read_with_leader = event->leader != i && event->attr.read_format & PERF_FORMAT_GROUP;
        for (size_t j = 0; !read_with_leader && j < event->n_fds; j++)
            lost += close_fd(source, &event->fds[j], reading, &records);
    }
    int r = source_counts_children(source) ? own_counts_add(&source->events, source->tracking, &records) : 0;
    /* A ring tells of a loss only with its next record, and there may have been none. */
    source->drain.tally.lost = MAX(source->drain.tally.lost, lost);
    perfdata_add_record(&records, &(struct perf_event_header){PERFDATA_RECORD_FINISHED_ROUND},
                        sizeof(struct perf_event_header), NULL, NULL, NULL);
    return perfdata_writer_add_buffer(writer, &records) ?: r;
}
