#include "lib/coresight/samples.h"

#include "lib/base/map.h"

#define ARM32_KERNEL_START 0xc0000000

/* What one CPU is in the middle of. */
struct flow {
    struct sample sample; /* task, CPU and times as they stand; `from` and `kind` of the last range */
    bool running;         /* there is a last range, so the next one ends a branch */
    bool in_exception;    /* which has not reached readable code */
    enum gap gap;         /* since the last range */
    bool gap_shown;
    struct place unreadable;
    enum gap skipped;  /* since the last instruction sample */
    uint64_t *counted; /* the thread's instructions since its last sample */
};

struct samples {
    const struct recording *recording;
    struct sample_options options;
    struct map counts; /* by thread */
    struct flow flows[];
};

struct samples *samples_new(const struct recording *recording, const struct sample_options *options)
{
    struct samples *samples = calloc(1, sizeof *samples + recording->info.n_units * sizeof *samples->flows);
    if (samples)
        *samples = (struct samples){recording, *options};
    return samples;
}

void samples_free(struct samples *samples)
{
    if (samples)
        map_clear(&samples->counts, free);
    free(samples);
}

static void emit_branch(const struct samples *samples, struct flow *flow, enum branch_kind kind,
                        struct place to)
{
    flow->gap_shown = flow->gap;
    if (!(samples->options.kinds >> kind & 1))
        return;
    flow->sample.kind = kind;
    flow->sample.to = to;
    flow->sample.gap = flow->gap;
    samples->options.take(samples->options.context, &flow->sample);
}

static bool follows_syscall(const struct step *step)
{
    size_t size, length = step->set == SET_T32 ? 2 : 4;
    const uint8_t *bytes = code_bytes(step->mapping, step->start - length, &size);
    uint32_t word = 0;
    if (!bytes || size < length)
        return false;
    memcpy(&word, bytes, length);
    if (step->set == SET_A64)
        return (word & 0xffe0001f) == 0xd4000001;
    return step->set == SET_T32 ? word >> 8 == 0xdf : (word >> 24 & 0xf) == 0xf && word >> 28 != 0xf;
}

static void emit_instructions(const struct samples *samples, struct flow *flow, const struct step *step)
{
    uint64_t period = samples->options.period, left = step->count, address = step->start;
    while (left >= period - *flow->counted) {
        address = step_advance(step, address, period - *flow->counted - 1);
        left -= period - *flow->counted;
        *flow->counted = 0;
        struct sample sample = flow->sample;
        sample.type = SAMPLE_INSTRUCTION;
        sample.from = (struct place){address, step->mapping};
        sample.gap = flow->skipped;
        flow->skipped = GAP_NONE;
        samples->options.take(samples->options.context, &sample);
        address = step_advance(step, address, 1);
    }
    *flow->counted += left;
}

static void set_time(const struct samples *samples, struct flow *flow, uint64_t timestamp)
{
    flow->sample.timestamp = timestamp;
    if (samples->recording->kernel_time && timestamp)
        flow->sample.time_ns = recording_time(samples->recording, timestamp);
}

static void follow_range(const struct samples *samples, struct flow *flow, const struct step *step)
{
    if (step->timestamp != flow->sample.timestamp)
        set_time(samples, flow, step->timestamp);
    enum branch_kind kind = flow->running ? flow->sample.kind : BRANCH_TRACE_START;
    if (kind == BRANCH_EXCEPTION_RETURN && follows_syscall(step))
        kind = BRANCH_SYSCALL_RETURN;
    if (kind != BRANCH_NONE)
        emit_branch(samples, flow, kind, (struct place){step->start, step->mapping});
    if (samples->options.period)
        emit_instructions(samples, flow, step);

    flow->sample.from = (struct place){step_last(step), step->mapping};
    flow->sample.kind = step->branch;
    flow->running = true;
    flow->in_exception = flow->gap_shown = false;
    flow->gap = GAP_NONE;
}

static void note_gap(struct flow *flow, enum gap gap, struct place unreadable)
{
    if (gap && !flow->gap)
        flow->unreadable = unreadable;
    /* Lost trace is worse news than unreadable code. */
    if (gap && (!flow->gap || flow->gap == GAP_NO_IMAGE))
        flow->gap = gap;
    flow->skipped = flow->skipped ?: gap;
}

static void stop(const struct samples *samples, struct flow *flow, enum branch_kind kind, struct place to)
{
    if (flow->running)
        emit_branch(samples, flow, kind, to);
    flow->running = false;
    flow->sample.from = (struct place){0};
}

/* An excursion into a kernel that has no image becomes one branch, to where the program went on. Other
 * unreadable code ends the trace at its door. */
static void follow_no_image(const struct samples *samples, struct flow *flow, const struct step *step)
{
    struct place place = {step->start, step->mapping};
    note_gap(flow, GAP_NO_IMAGE, place);
    bool kernel = step->mapping ? step->mapping->file->kernel : step->start >= ARM32_KERNEL_START;
    if (flow->in_exception && kernel)
        return;
    if (flow->in_exception || flow->sample.kind == BRANCH_NONE)
        stop(samples, flow, BRANCH_TRACE_END, (struct place){0});
    else
        stop(samples, flow, flow->sample.kind, place);
}

static void leave_thread(const struct samples *samples, struct flow *flow)
{
    stop(samples, flow, BRANCH_TRACE_END, (struct place){0});
    if (flow->gap && !flow->gap_shown) {
        struct sample sample = flow->sample;
        sample.type = SAMPLE_GAP;
        sample.gap = flow->gap;
        sample.to = flow->unreadable;
        samples->options.take(samples->options.context, &sample);
    }
    flow->gap = flow->skipped = GAP_NONE;
    flow->gap_shown = false;
}

static int follow_task(struct samples *samples, struct flow *flow, const struct fragment *fragment,
                       const struct step *step)
{
    const struct task *before = flow->sample.task, *task = step->task;
    if (before && (!task || task->thread != before->thread))
        leave_thread(samples, flow);
    if (!before) {
        flow->sample = (struct sample){.cpu = fragment->unit->cpu, .time_ns = fragment->time_ns};
        set_time(samples, flow, step->timestamp);
    }
    flow->sample.task = task;
    if (!task || !samples->options.period)
        return 0;

    flow->counted = map_get(&samples->counts, &task->thread, sizeof task->thread);
    if (flow->counted)
        return 0;
    AUTO(freep) uint64_t *counted = calloc(1, sizeof *counted);
    if (!counted || map_put(&samples->counts, &task->thread, sizeof task->thread, counted) < 0)
        return -ENOMEM;
    flow->counted = TAKE(counted);
    return 0;
}

int samples_add(struct samples *samples, const struct fragment *fragment, const struct step *steps,
                size_t count)
{
    struct flow *flow = &samples->flows[fragment->unit - samples->recording->units];
    for (const struct step *step = steps; step < steps + count; step++) {
        switch (step->type) {
        case STEP_RANGE:
            follow_range(samples, flow, step);
            break;
        case STEP_EXCEPTION:
            flow->sample.kind = step->branch;
            flow->in_exception |= step->branch != BRANCH_EXCEPTION_RETURN;
            break;
        case STEP_NO_IMAGE:
            follow_no_image(samples, flow, step);
            break;
        case STEP_BREAK:
            note_gap(flow, step->gap, (struct place){0});
            stop(samples, flow, BRANCH_TRACE_END, (struct place){0});
            break;
        default:
            if (follow_task(samples, flow, fragment, step) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}
