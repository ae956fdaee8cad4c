#include "daemon/trace/moves.h"

#include <bpf/bpf.h>

#include "bpf/moves_layout.h"
#include "lib/base/basics.h"

#include "bpf/moves.skel.h"

struct moves {
    struct moves_bpf *bpf;
    struct ring_buffer *for_lists, *for_printer;
    struct tids *entered;
};

static int note_entered(void *context, void *data, size_t size)
{
    const struct thread_move *move = data;
    return move->inside ? tids_add(((struct moves *)context)->entered, move->tid) : 0;
}

static int note_leaver(void *leavers, void *data, size_t size)
{
    const struct thread_move *move = data;
    return leavers_add(leavers, &(struct leaver_note){move->inside ? LEAVER_INSIDE : LEAVER_OUTSIDE,
                                                      move->tid, move->time_ns});
}

static int load(struct moves_bpf *bpf, const struct job_target *target, int hierarchy_id)
{
    bpf->rodata->hierarchy_id = hierarchy_id;
    int error =
        bpf_map__set_max_entries(bpf->maps.targets, (uint32_t)target->n_cgroups) ?: moves_bpf__load(bpf);
    for (size_t i = 0; !error && i < target->n_cgroups; i++)
        error = bpf_map_update_elem(bpf_map__fd(bpf->maps.targets), &target->cgroups[i].id, &(uint8_t){1},
                                    BPF_ANY);
    return error ?: moves_bpf__attach(bpf);
}

DEFINE_CLEANUP(struct moves *, moves_free)

int moves_new(const struct job_target *target, int hierarchy_id, struct leavers *leavers,
              struct moves **result)
{
    AUTO(moves_freep) struct moves *moves = calloc(1, sizeof *moves);
    if (!moves || !(moves->bpf = moves_bpf__open()))
        return negative_errno();
    int error = load(moves->bpf, target, hierarchy_id);
    if (error)
        return error;
    if (!(moves->for_lists = ring_buffer__new(moves_fd(moves), note_entered, moves, NULL)) ||
        !(moves->for_printer =
              ring_buffer__new(bpf_map__fd(moves->bpf->maps.for_printer), note_leaver, leavers, NULL)))
        return negative_errno();
    *result = TAKE(moves);
    return 0;
}

void moves_free(struct moves *moves)
{
    if (!moves)
        return;
    ring_buffer__free(moves->for_lists);
    ring_buffer__free(moves->for_printer);
    moves_bpf__destroy(moves->bpf);
    free(moves);
}

int moves_fd(const struct moves *moves)
{
    return bpf_map__fd(moves->bpf->maps.for_lists);
}

int moves_take(struct moves *moves, struct tids *entered)
{
    moves->entered = entered;
    int result = ring_buffer__consume(moves->for_lists);
    return MIN(result, 0);
}

int moves_tell_leavers(struct moves *moves)
{
    int result = ring_buffer__consume(moves->for_printer);
    return MIN(result, 0);
}
