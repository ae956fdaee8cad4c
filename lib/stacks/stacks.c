#include "lib/stacks/stacks.h"

#include <assert.h>

#include "lib/stacks/tables.h"

struct stacks *stacks_new(const struct stacks_info *info)
{
    AUTO(stacks_freep) struct stacks *stacks = calloc(1, sizeof *stacks);
    if (!stacks || intern_add(&stacks->strings, "", 0) < 0 || stacks_labels(stacks, NULL, 0) < 0 ||
        stacks_frame(stacks, &(struct frame){.name = "[unfinished]", .kind = FRAME_MARK}) < 0 ||
        intern_add(&stacks->stacks, &(struct stack_row){0}, sizeof(struct stack_row)) < 0)
        return NULL;
    stacks->info = *info;
    return TAKE(stacks);
}

void stacks_free(struct stacks *stacks)
{
    if (!stacks)
        return;
    intern_release(&stacks->strings);
    intern_release(&stacks->frames);
    intern_release(&stacks->stacks);
    intern_release(&stacks->label_sets);
    intern_release(&stacks->samples);
    free(stacks->weights);
    free(stacks);
}

struct stacks_info *stacks_info(const struct stacks *stacks)
{
    return (struct stacks_info *)&stacks->info;
}

static int add_string(struct stacks *stacks, const char *text)
{
    return text ? intern_add(&stacks->strings, text, strlen(text)) : 0;
}

int stacks_frame(struct stacks *stacks, const struct frame *frame)
{
    int name = add_string(stacks, frame->name && *frame->name ? frame->name : "[unknown]");
    int file = add_string(stacks, frame->file);
    if (name < 0 || file < 0)
        return -ENOMEM;
    return intern_add(&stacks->frames, &(struct frame_row){name, file, frame->kind},
                      sizeof(struct frame_row));
}

static int compare_labels(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct label_row));
}

static int add_label_set(struct stacks *stacks, struct intern *sets, const struct label *labels, size_t count)
{
    if (count > STACKS_LABELS_MAX)
        return -E2BIG;
    struct label_row rows[STACKS_LABELS_MAX] = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        int key = add_string(stacks, labels[i].key), value = add_string(stacks, labels[i].value);
        if (key < 0 || value < 0)
            return -ENOMEM;
        if (value)
            rows[kept++] = (struct label_row){key, value};
    }
    qsort(rows, kept, sizeof *rows, compare_labels);
    return intern_add(sets, rows, kept * sizeof *rows);
}

int stacks_labels(struct stacks *stacks, const struct label *labels, size_t count)
{
    return add_label_set(stacks, &stacks->label_sets, labels, count);
}

/* `strings` has the same numbers as the profile's own. */
static size_t get_labels(const struct stacks *stacks, const struct intern *strings, size_t set,
                         struct label *labels)
{
    size_t count;
    const struct label_row *rows = stacks_label_rows(stacks, set, &count);
    for (size_t i = 0; i < count; i++)
        labels[i] = (struct label){intern_key(strings, rows[i].key), intern_key(strings, rows[i].value)};
    return count;
}

int stacks_extend_labels(struct stacks *stacks,
                         size_t (*extend)(const struct label *labels, size_t count, struct label *extra,
                                          void *context),
                         void *context)
{
    assert(stacks->strings.count > 0);
    /* Adding strings moves them, so the old ones are read from a copy. */
    AUTO(intern_release) struct intern strings = {0}, sets = {0};
    for (size_t i = 0; i < stacks->strings.count; i++)
        if (intern_add(&strings, stacks_string(stacks, i), intern_size(&stacks->strings, i)) < 0)
            return -ENOMEM;
    for (size_t set = 0; set < stacks->label_sets.count; set++) {
        struct label labels[STACKS_LABELS_MAX + STACKS_EXTRA_LABELS];
        size_t count = get_labels(stacks, &strings, set, labels);
        count += count ? extend(labels, count, labels + count, context) : 0;
        int r = add_label_set(stacks, &sets, labels, count);
        if (r != (int)set)
            return r < 0 ? r : -EEXIST;
    }
    struct intern old = stacks->label_sets;
    stacks->label_sets = sets;
    sets = old;
    return 0;
}

int stacks_push(struct stacks *stacks, int caller, int frame)
{
    if (caller < 0 || frame < 0)
        return MIN(caller, frame);
    const struct stack_row *above = stacks_stack_row(stacks, caller);
    if (above->depth == STACKS_DEPTH_MAX) {
        caller = (int)above->caller;
        above = stacks_stack_row(stacks, caller);
    }
    struct stack_row row = {caller, frame, above->depth + 1, above->unfinished || frame == STACKS_UNFINISHED};
    return intern_add(&stacks->stacks, &row, sizeof row);
}

int stacks_add(struct stacks *stacks, int stack, int labels, uint64_t weight)
{
    if (stack < 0 || labels < 0 || weight == 0)
        return MIN(0, MIN(stack, labels));
    if (weight > INT64_MAX - stacks->total)
        return -EOVERFLOW;
    size_t count = stacks->samples.count;
    if (array_reserve(&stacks->weights, &stacks->weight_capacity, count + 1, sizeof *stacks->weights) < 0)
        return -ENOMEM;
    stacks->weights[count] = 0;
    int sample = intern_add(&stacks->samples, &(struct sample_row){stack, labels}, sizeof(struct sample_row));
    if (sample < 0)
        return sample;
    stacks->weights[sample] += weight;
    stacks->total += weight;
    if (stacks_stack_row(stacks, stack)->unfinished)
        stacks->unfinished += weight;
    return 0;
}

/* What the rows of `from` are called in `into`, plus one. 0 is a row that has not been copied. */
struct merge {
    struct stacks *into;
    const struct stacks *from;
    int *frames, *stacks, *label_sets;
    bool (*keep)(const struct label *labels, size_t count, void *context);
    void *context;
};

#define LEFT_OUT (-ENOENT)

static int merge_labels(struct merge *merge, uint32_t set)
{
    if (merge->label_sets[set])
        return merge->label_sets[set] - 1;
    struct label labels[STACKS_LABELS_MAX];
    size_t count = get_labels(merge->from, &merge->from->strings, set, labels);
    bool wanted = !merge->keep || merge->keep(labels, count, merge->context);
    int merged = wanted ? stacks_labels(merge->into, labels, count) : LEFT_OUT;
    merge->label_sets[set] = merged + 1;
    return merged;
}

static int merge_stack(struct merge *merge, uint32_t stack)
{
    if (stack != STACKS_ROOT && !merge->stacks[stack]) {
        const struct stack_row *row = stacks_stack_row(merge->from, stack);
        if (!merge->frames[row->frame]) {
            struct frame frame = stacks_frame_of(merge->from, row->frame);
            merge->frames[row->frame] = stacks_frame(merge->into, &frame) + 1;
        }
        int caller = merge_stack(merge, row->caller);
        merge->stacks[stack] = stacks_push(merge->into, caller, merge->frames[row->frame] - 1) + 1;
    }
    return stack == STACKS_ROOT ? STACKS_ROOT : merge->stacks[stack] - 1;
}

int stacks_merge(struct stacks *into, const struct stacks *from,
                 bool (*keep)(const struct label *labels, size_t count, void *context), void *context)
{
    AUTO(freep) int *frames = calloc(from->frames.count, sizeof(int));
    AUTO(freep) int *stacks = calloc(from->stacks.count, sizeof(int));
    AUTO(freep) int *label_sets = calloc(from->label_sets.count, sizeof(int));
    if (!frames || !stacks || !label_sets)
        return -ENOMEM;
    struct merge merge = {into, from, frames, stacks, label_sets, keep, context};
    for (size_t i = 0; i < from->samples.count; i++) {
        const struct sample_row *sample = stacks_sample_row(from, i);
        int labels = merge_labels(&merge, sample->labels);
        if (labels == LEFT_OUT)
            continue;
        int r = stacks_add(into, merge_stack(&merge, sample->stack), labels, from->weights[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

uint64_t stacks_total(const struct stacks *stacks)
{
    return stacks->total;
}

uint64_t stacks_unfinished(const struct stacks *stacks)
{
    return stacks->unfinished;
}

size_t stacks_bytes(const struct stacks *stacks)
{
    return sizeof *stacks + intern_bytes(&stacks->strings) + intern_bytes(&stacks->frames) +
           intern_bytes(&stacks->stacks) + intern_bytes(&stacks->label_sets) +
           intern_bytes(&stacks->samples) + stacks->weight_capacity * sizeof *stacks->weights;
}
