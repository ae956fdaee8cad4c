#include "daemon/record/own_counts.h"

#include <bpf/bpf.h>

#include "daemon/record/exits.h"
#include "daemon/record/twins.h"

#include "bpf/own_counts.skel.h"

DEFINE_CLEANUP(struct own_counts_bpf *, own_counts_bpf__destroy)

static int add_fd(struct own_counts_bpf *bpf, const struct job_event_fd *fd, struct buffer *out)
{
    const struct job_event_fd *counter = twins_counter(fd);
    if (!counter || counter->fd < 0)
        return 0;
    uint64_t argument = (uint64_t)counter->fd;
    struct bpf_test_run_opts options = {
        .sz = sizeof options, .ctx_in = &argument, .ctx_size_in = sizeof argument};
    int r = bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.own_counts), &options);
    struct exit_counts counts = bpf->bss->counts;
    counts.pid = fd->pid;
    counts.tid = fd->tid;
    if (r == 0)
        exits_add_record(out, fd, &counts);
    return r;
}

int own_counts_add(const struct job_events *events, size_t n_events, struct buffer *out)
{
    AUTO(own_counts_bpf__destroyp) struct own_counts_bpf *bpf = own_counts_bpf__open_and_load();
    int r = bpf ? 0 : negative_errno();
    for (const struct job_event *event = events->events; event < events->events + n_events; event++)
        for (size_t i = 0; r == 0 && event->attr.inherit && event->attr.inherit_stat && i < event->n_fds; i++)
            r = event->fds[i].tid > 0 ? add_fd(bpf, &event->fds[i], out) : 0;
    return r;
}
