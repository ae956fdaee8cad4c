#include "lib/coresight/decode.h"

#include "lib/coresight/heap.h"
#include "lib/coresight/queue.h"

/* A fragment is reported at its end, so to merge it with those that it spans takes a look ahead. */
#define FRAGMENTS_AHEAD 4096

struct lane {
    struct queue *queue;
    struct batch batch; /* what is left of it */
    bool merging;
    unsigned gaps; /* the causes since its last range, as bits */
};

struct decoder {
    struct recording *recording;
    const struct decode_hooks *hooks;
    struct decode_totals *totals;
    struct fragments *fragments; /* NULL after the last */
    size_t n_queued;
    struct lane *lanes; /* one for each unit */
    struct heap merging;
    uint64_t bytes_read;
};

static void decoder_release(struct decoder *decoder)
{
    for (size_t i = 0; decoder->lanes && i < decoder->recording->info.n_units; i++)
        queue_free(decoder->lanes[i].queue);
    free(decoder->lanes);
    free(decoder->merging.entries);
    fragments_free(decoder->fragments);
}

static struct heap_entry place_of(const struct decoder *decoder, struct lane *lane, const struct step *step)
{
    return (struct heap_entry){decoder->recording->timed ? step->timestamp : 0, lane->batch.fragment->number,
                               lane};
}

static int next_batch(struct decoder *decoder, struct lane *lane, struct reason *reason)
{
    bool resumed = lane->merging && !lane->batch.last;
    decoder->n_queued -= lane->merging && lane->batch.last;
    int r = queue_decode(lane->queue, &lane->batch, reason);
    lane->merging = r > 0;
    if (r <= 0)
        return r;
    decoder->bytes_read += lane->batch.bytes_read;
    if (lane->batch.bytes_read && decoder->hooks->progress)
        r = decoder->hooks->progress(decoder->hooks->progress_context, decoder->bytes_read,
                                     decoder->recording->trace_size);
    if (r < 0)
        return r;
    struct heap_entry place = place_of(decoder, lane, lane->batch.steps);
    if (resumed && !step_is_execution(lane->batch.steps))
        place.key = 0;
    return heap_push(&decoder->merging, place);
}

static int enqueue(struct decoder *decoder, struct fragment *fragment, struct reason *reason)
{
    struct lane *lane = &decoder->lanes[fragment->unit - decoder->recording->units];
    if (!lane->queue) {
        int r = queue_new(decoder->recording, fragment->unit, &lane->queue, reason);
        if (r < 0) {
            free(fragment);
            return r;
        }
    }
    queue_add(lane->queue, fragment);
    decoder->n_queued++;
    return lane->merging ? 0 : next_batch(decoder, lane, reason);
}

static int look_ahead(struct decoder *decoder, struct reason *reason)
{
    while (decoder->fragments && decoder->n_queued < (decoder->recording->timed ? FRAGMENTS_AHEAD : 1)) {
        struct fragment *fragment;
        int r = fragments_next(decoder->fragments, &fragment, reason);
        if (r == 0)
            fragments_free(TAKE(decoder->fragments));
        if (r > 0)
            r = enqueue(decoder, fragment, reason);
        if (r < 0)
            return r;
    }
    return 0;
}

static void count(struct decode_totals *totals, struct lane *lane, const struct step *step)
{
    enum gap gap = step->type == STEP_NO_IMAGE ? GAP_NO_IMAGE : step->gap;
    totals->instructions += step->count;
    if (gap && !(lane->gaps >> gap & 1))
        totals->gaps[gap]++;
    lane->gaps = step->type == STEP_RANGE || step->type == STEP_TASK ? 0 : lane->gaps | 1U << gap;
}

/* Hands out the first lane's steps until another's are older. Only execution waits: a thread's trace end
 * must not, or the thread could be seen to start on another CPU first. */
static int advance(struct decoder *decoder, struct reason *reason)
{
    struct lane *lane = heap_pop(&decoder->merging);
    const struct heap_entry *rival = decoder->merging.count ? decoder->merging.entries : NULL;
    const struct step *first = lane->batch.steps, *step = first;
    struct heap_entry place = {0};
    for (; step < lane->batch.end; step++) {
        place = place_of(decoder, lane, step);
        if (rival && step_is_execution(step) && heap_precedes(rival, &place))
            break;
        count(decoder->totals, lane, step);
    }
    lane->batch.steps = step;
    int r = decoder->hooks->steps(decoder->hooks->context, lane->batch.fragment, first, step - first);
    if (r < 0)
        return r;
    return step < lane->batch.end ? heap_push(&decoder->merging, place) : next_batch(decoder, lane, reason);
}

int decode(struct recording *recording, const struct decode_hooks *hooks, struct decode_totals *totals,
           struct reason *reason)
{
    AUTO(decoder_release)
    struct decoder decoder = {recording, hooks, totals, fragments_new(recording),
                              .lanes = calloc(recording->info.n_units, sizeof *decoder.lanes)};
    if (!decoder.fragments || !decoder.lanes)
        return -ENOMEM;
    *totals = (struct decode_totals){0};
    for (;;) {
        int r = look_ahead(&decoder, reason);
        if (r < 0 || decoder.merging.count == 0)
            return r;
        r = advance(&decoder, reason);
        if (r < 0)
            return r;
    }
}
