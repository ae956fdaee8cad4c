#include "daemon/profile/tally.h"

#include <limits.h>

#define STACKS_MAX (1u << 20)
#define PROFILE_BYTES_MAX (256u << 20)

struct known_cgroup {
    uint64_t period;
    char path[];
};

struct known_stack {
    uint64_t period, cgroup;
    char command[17];
    bool finished;
    uint32_t n_frames;
    struct sampler_place *frames; /* from the leaf outwards; NULL once `stack` and `labels` stand for good */
    int stack, labels;
};

/* The places in one file that a harvest needs names for. */
struct wanted {
    uint64_t file;
    uint64_t *offsets;
    size_t count, capacity;
};

/* What stands for a frame of the sampler itself. */
#define FRAME_HIDDEN INT_MAX

static void free_stack(void *value)
{
    struct known_stack *stack = value;
    if (stack)
        free(stack->frames);
    free(stack);
}

void tally_release(struct tally *tally)
{
    map_clear(&tally->stacks, free_stack);
    map_clear(&tally->cgroups, free);
    stacks_free(TAKE(tally->profile));
}

void tally_add_cgroup(struct tally *tally, uint64_t id, const char *path)
{
    size_t size = strlen(path) + 1;
    struct known_cgroup *cgroup = malloc(sizeof *cgroup + size);
    if (!cgroup)
        return;
    cgroup->period = tally->files->period;
    memcpy(cgroup->path, path, size);
    free(map_remove(&tally->cgroups, &id, sizeof id));
    if (map_put(&tally->cgroups, &id, sizeof id, cgroup) < 0)
        free(cgroup);
}

void tally_add_stack(struct tally *tally, const struct sampler_stack_record *record)
{
    uint64_t id = record->header.id;
    struct sampler_place user[SAMPLER_USER_FRAMES];
    uint32_t n_user = record->n_user, n_kernel = record->n_kernel;
    memcpy(user, record->words, n_user * sizeof *user);
    bool finished = stalls_finish(tally->stalls, id, user, &n_user) || record->finished;

    tally->n_new++;
    struct known_stack *stack = map_get(&tally->stacks, &id, sizeof id);
    if (stack) {
        stack->period = tally->files->period;
        return;
    }
    if (map_size(&tally->stacks) >= STACKS_MAX || !(stack = malloc(sizeof *stack)))
        return;
    *stack = (struct known_stack){tally->files->period, record->cgroup, .finished = finished,
                                  .n_frames = n_kernel + n_user,
                                  .frames = calloc(n_kernel + n_user + 1, sizeof *user)};
    if (!stack->frames || map_put(&tally->stacks, &id, sizeof id, stack) < 0) {
        free_stack(stack);
        return;
    }
    memcpy(stack->command, record->command, sizeof record->command);
    for (uint32_t i = 0; i < n_kernel; i++)
        stack->frames[i] =
            (struct sampler_place){SAMPLER_FILE_KERNEL, record->words[2 * record->n_user + i] - (i > 0)};
    memcpy(stack->frames + n_kernel, user, n_user * sizeof *user);
}

struct naming {
    struct map files;  /* struct wanted, by the file's id */
    struct map frames; /* by place: the frame's number plus 1, or -1 until it is named */
};

static void free_wanted(void *value)
{
    free(((struct wanted *)value)->offsets);
    free(value);
}

static void naming_release(struct naming *naming)
{
    map_clear(&naming->files, free_wanted);
    map_clear(&naming->frames, NULL);
}

static int want(struct naming *naming, const struct sampler_place *place)
{
    if (map_get(&naming->frames, place, sizeof *place))
        return 0;
    struct wanted *wanted = map_get(&naming->files, &place->file, sizeof place->file);
    if (!wanted) {
        wanted = calloc(1, sizeof *wanted);
        if (!wanted || map_put(&naming->files, &place->file, sizeof place->file, wanted) < 0) {
            free(wanted);
            return -ENOMEM;
        }
        wanted->file = place->file;
    }
    if (array_reserve(&wanted->offsets, &wanted->capacity, wanted->count + 1, sizeof *wanted->offsets) < 0)
        return -ENOMEM;
    wanted->offsets[wanted->count++] = place->offset;
    return map_put(&naming->frames, place, sizeof *place, (void *)-1);
}

/* A stack that is taken at a tracepoint ends in the code that took it. */
static bool is_tracer(const char *name)
{
    static const char *const prefixes[] = {"bpf_prog_", "bpf_trace_run", "__bpf_trace_", "__traceiter_"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static int make_frame(struct tally *tally, uint64_t file, const char *path, const char *name)
{
    enum frame_kind kind = file == SAMPLER_FILE_KERNEL ? FRAME_KERNEL
                           : file & SAMPLER_FILE_JIT   ? FRAME_JIT
                                                       : FRAME_USER;
    if (kind == FRAME_KERNEL && tally->weight == TALLY_BLOCKED && is_tracer(name))
        return FRAME_HIDDEN;
    char made[SAMPLER_NAME_MAX + 32];
    const char *slash = strrchr(path, '/');
    if (!*name)
        snprintf(made, sizeof made, slash ? "[%s]" : "%s", slash ? slash + 1 : path);
    else if (strncmp(name, PARSE_UNNAMED, strlen(PARSE_UNNAMED)) == 0)
        snprintf(made, sizeof made, "%s%s", slash ? slash + 1 : path, name);
    else
        return stacks_frame(tally->profile, &(struct frame){name, path, kind});
    return stacks_frame(tally->profile, &(struct frame){made, path, kind});
}

static int name_file(struct tally *tally, struct naming *naming, const struct wanted *wanted)
{
    AUTO(buffer_release) struct buffer names = {0};
    code_files_names(tally->files, wanted->file, wanted->offsets, wanted->count, &names);
    const char *path = code_files_path(tally->files, wanted->file);
    for (size_t i = 0, at = 0; i < wanted->count; i++) {
        const char *name = at < names.size ? names.data + at : "";
        at += strlen(name) + 1;
        int frame = make_frame(tally, wanted->file, path, name);
        struct sampler_place place = {wanted->file, wanted->offsets[i]};
        int r =
            frame < 0 ? frame : map_put(&naming->frames, &place, sizeof place, (void *)((intptr_t)frame + 1));
        if (r < 0)
            return r;
    }
    return 0;
}

static int name_frames(struct tally *tally, struct naming *naming, const __u64 *ids, size_t count)
{
    int r = 0;
    for (size_t i = 0; i < count; i++) {
        const struct known_stack *stack = map_get(&tally->stacks, &ids[i], sizeof ids[i]);
        for (uint32_t depth = 0; r == 0 && stack && stack->frames && depth < stack->n_frames; depth++)
            r = want(naming, &stack->frames[depth]);
    }
    for (struct map_entry *entry = naming->files.head; r == 0 && entry; entry = map_next(entry))
        r = name_file(tally, naming, map_value(entry));
    return r;
}

static void build_stack(struct tally *tally, const struct naming *naming, struct known_stack *known)
{
    struct stacks *profile = tally->profile;
    int process = stacks_frame(profile, &(struct frame){known->command, .kind = FRAME_MARK});
    known->stack = stacks_push(profile, STACKS_ROOT, process);
    if (!known->finished)
        known->stack = stacks_push(profile, known->stack, STACKS_UNFINISHED);
    for (uint32_t depth = known->n_frames; depth-- > 0;) {
        intptr_t frame = (intptr_t)map_get(&naming->frames, &known->frames[depth], sizeof *known->frames) - 1;
        if (frame != FRAME_HIDDEN)
            known->stack = stacks_push(profile, known->stack, (int)frame);
    }
    const struct known_cgroup *cgroup = map_get(&tally->cgroups, &known->cgroup, sizeof known->cgroup);
    known->labels = stacks_labels(profile, &(struct label){"cgroup", cgroup ? cgroup->path : NULL}, 1);
    if (tally->weight == TALLY_BLOCKED)
        free(TAKE(known->frames));
}

/*
 * To hold a frequency, the kernel shortens the period of a counter after its CPU was idle, which favours
 * whatever runs in bursts. So the samples are shared out by their periods.
 */
static uint64_t share_samples(struct tally *tally, const struct sampler_count *count,
                              const struct sampler_count *total)
{
    if (total->weight == 0)
        return count->samples;
    tally->carry += (double)count->weight * (double)total->samples / (double)total->weight;
    uint64_t samples = (uint64_t)(tally->carry + 0.5);
    tally->carry -= (double)samples;
    return samples;
}

int tally_harvest(struct tally *tally, const __u64 *ids, const struct sampler_count *counts, size_t count)
{
    AUTO(naming_release) struct naming naming = {0};
    tally->n_new = 0;
    if (!tally->profile)
        tally->profile = stacks_new(&(struct stacks_info){0});
    int r = !tally->profile                                    ? -ENOMEM
            : stacks_bytes(tally->profile) > PROFILE_BYTES_MAX ? -EFBIG
                                                               : name_frames(tally, &naming, ids, count);
    struct sampler_count total = {0};
    for (size_t i = 0; i < count; i++) {
        total.samples += counts[i].samples;
        total.weight += counts[i].weight;
    }
    for (size_t i = 0; i < count; i++) {
        struct known_stack *known = r == 0 ? map_get(&tally->stacks, &ids[i], sizeof ids[i]) : NULL;
        if (known && known->frames)
            build_stack(tally, &naming, known);
        uint64_t weight =
            tally->weight == TALLY_SAMPLES ? share_samples(tally, &counts[i], &total) : counts[i].weight;
        if (!known || (weight && stacks_add(tally->profile, known->stack, known->labels, weight) < 0))
            tally->n_lost += counts[i].samples;
    }
    return r;
}

void tally_expire(struct tally *tally)
{
    for (struct map_entry *entry = tally->cgroups.head, *next; entry; entry = next) {
        next = map_next(entry);
        if (((struct known_cgroup *)map_value(entry))->period < tally->files->period)
            free(map_remove(&tally->cgroups, map_key(entry), sizeof(uint64_t)));
    }
    for (struct map_entry *entry = tally->stacks.head, *next; entry; entry = next) {
        next = map_next(entry);
        const struct known_stack *stack = map_value(entry);
        if (stack->frames && stack->period < tally->files->period)
            free_stack(map_remove(&tally->stacks, map_key(entry), sizeof(uint64_t)));
    }
}
