#include "daemon/profile/sampler.h"

#include <bpf/bpf.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "bpf/follow_layout.h"
#include "bpf/sampler.skel.h"
#include "daemon/jobs/follow.h"
#include "daemon/profile/records.h"
#include "daemon/profile/trigger.h"
#include "daemon/thread.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

/* Files are let go, and JIT maps read, at least this often. */
#define HARVEST_MS 15000
#define SLEEPERS_MAX 65536
#define CHOSEN_MAX 16384
#define RING_BYTES_MIN (2u << 20)
#define RING_BYTES_MAX (32u << 20)
#define UNKNOWN_RATE 1000
#define BATCH 256

struct sampler {
    struct sampler_bpf *bpf;
    struct ring_buffer *ring;
    struct trigger trigger;
    int stop_fd;
    struct own_thread thread;
    atomic_uint_fast64_t n_lost, n_stalled;

    pthread_mutex_t lock; /* for all that follows */
    struct code_files files;
    struct stalls stalls;
    struct tally tally;
    struct record_reader reader;
    uint64_t harvested_ns, taken_ns;
};

struct crop {
    __u64 *ids;
    struct sampler_count *counts;
    size_t count, id_capacity, count_capacity;
};

static void crop_release(struct crop *crop)
{
    free(crop->ids);
    free(crop->counts);
}

static int crop_reserve(struct crop *crop, size_t extra)
{
    return array_reserve(&crop->ids, &crop->id_capacity, crop->count + extra, sizeof *crop->ids)
               ?: array_reserve(&crop->counts, &crop->count_capacity, crop->count + extra,
                                sizeof *crop->counts);
}

static int counts_fd(const struct sampler *sampler, uint64_t period)
{
    return bpf_map__fd(period % 2 ? sampler->bpf->maps.counts_odd : sampler->bpf->maps.counts_even);
}

static int use_counts(const struct sampler *sampler)
{
    return bpf_map_update_elem(bpf_map__fd(sampler->bpf->maps.counts), &(uint32_t){0},
                               &(int){counts_fd(sampler, sampler->files.period)}, BPF_ANY);
}

static int reap_counts(int fd, struct crop *crop)
{
    uint64_t position;
    for (void *from = NULL;; from = &position) {
        if (crop_reserve(crop, BATCH) < 0)
            return -ENOMEM;
        uint32_t count = BATCH;
        int r = bpf_map_lookup_and_delete_batch(fd, from, &position, crop->ids + crop->count,
                                                crop->counts + crop->count, &count, NULL);
        if (r < 0 && r != -ENOENT)
            return r;
        crop->count += count;
        if (r == -ENOENT)
            return 0;
    }
}

/* Threads that are still blocked have been so until now. */
static int reap_sleepers(int fd, struct crop *crop)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint32_t tid;
    for (void *last = NULL; bpf_map_get_next_key(fd, last, &tid) == 0; last = &tid) {
        struct sampler_sleeper sleeper;
        if (crop_reserve(crop, 1) < 0)
            return -ENOMEM;
        if (bpf_map_lookup_elem(fd, &tid, &sleeper) < 0 || sleeper.since_ns >= now_ns)
            continue;
        crop->ids[crop->count] = sleeper.stack;
        crop->counts[crop->count++] = (struct sampler_count){.weight = now_ns - sleeper.since_ns};
    }
    return 0;
}

/* Begins a new period, and adds the last one's counts to the profile. */
static int harvest(struct sampler *sampler, bool with_sleepers)
{
    AUTO(crop_release) struct crop crop = {0};
    sampler->harvested_ns = clock_ns(CLOCK_MONOTONIC);
    sampler->bpf->bss->period = ++sampler->files.period;
    int r = use_counts(sampler);
    while (ring_buffer__consume(sampler->ring) == -EAGAIN)
        ;
    if (r == 0)
        r = reap_counts(counts_fd(sampler, sampler->files.period - 1), &crop);
    if (r == 0 && with_sleepers)
        r = reap_sleepers(bpf_map__fd(sampler->bpf->maps.sleepers), &crop);
    int added = tally_harvest(&sampler->tally, crop.ids, crop.counts, crop.count);

    tally_expire(&sampler->tally);
    stalls_expire(&sampler->stalls, false);
    code_files_expire(&sampler->files);
    sampler->n_lost = sampler->tally.n_lost;
    sampler->n_stalled = sampler->stalls.n_stalls;
    return r < 0 ? r : added == -EFBIG ? 0 : added;
}

static void *serve(void *context)
{
    struct sampler *sampler = context;
    struct pollfd fds[] = {{sampler->stop_fd, POLLIN}, {ring_buffer__epoll_fd(sampler->ring), POLLIN}};
    while (poll(fds, ARRAY_SIZE(fds), HARVEST_MS / 3) < 0 || !fds[0].revents) {
        pthread_mutex_lock(&sampler->lock);
        ring_buffer__consume(sampler->ring);
        if (sampler->tally.n_new >= TALLY_CROWDED ||
            clock_ns(CLOCK_MONOTONIC) - sampler->harvested_ns >= HARVEST_MS * NS_PER_MS) {
            harvest(sampler, false);
            trigger_refresh(&sampler->trigger);
        }
        pthread_mutex_unlock(&sampler->lock);
    }
    return NULL;
}

/* Until tables are made, samples come with their stacks: there is room for about half a second of those. */
static uint32_t ring_bytes(const struct trigger *trigger, bool continuous)
{
    uint64_t rate = trigger->period_ns ? NS_PER_S / trigger->period_ns : UNKNOWN_RATE;
    uint64_t wanted = rate * sysconf(_SC_NPROCESSORS_ONLN) * 8192;
    uint32_t bytes = RING_BYTES_MIN;
    while (bytes < wanted && bytes < (continuous ? RING_BYTES_MAX / 4 : RING_BYTES_MAX))
        bytes *= 2;
    return bytes;
}

/* Returns the program that takes the samples. */
static struct bpf_program *configure(struct sampler *sampler, const struct sampler_options *options)
{
    struct sampler_bpf *bpf = sampler->bpf;
    bpf->rodata->page_shift = __builtin_ctz(getpagesize());
    bpf->rodata->counted_hierarchy = options->hierarchy_id;
    bpf->rodata->by_chosen = options->choose;

    struct bpf_program *program = options->off_cpu                           ? bpf->progs.on_switch
                                  : trigger_is_tracepoint(&sampler->trigger) ? bpf->progs.on_tracepoint
                                                                             : bpf->progs.on_overflow;
    struct bpf_program *const choices[] = {bpf->progs.on_switch, bpf->progs.on_tracepoint,
                                           bpf->progs.on_overflow};
    for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
        bpf_program__set_autoload(choices[i], choices[i] == program);
    bpf_program__set_autoload(bpf->progs.on_mkdir, options->choose);
    bpf_map__set_max_entries(bpf->maps.chosen, options->choose ? CHOSEN_MAX : 1);
    bpf_map__set_max_entries(bpf->maps.records, ring_bytes(&sampler->trigger, options->choose));
    bpf_map__set_max_entries(bpf->maps.sleepers, options->off_cpu ? SLEEPERS_MAX : 1);
    return program;
}

static int load(struct sampler *sampler, const struct sampler_options *options, struct reason *reason)
{
    size_t size;
    const void *object = sampler_bpf__elf_bytes(&size);
    AUTO(closep) int types_fd = kernel_types_open(options->kernel_types, object, size);
    if (types_fd < 0)
        return reason_set(reason, types_fd, "cannot read the kernel's BTF: %m");
    struct fd_path types_path = file_path_of_fd(types_fd);
    LIBBPF_OPTS(bpf_object_open_opts, opening, .btf_custom_path = types_path.text);
    struct sampler_bpf *bpf = sampler->bpf = sampler_bpf__open_opts(&opening);
    if (!bpf)
        return reason_set(reason, negative_errno(), "cannot open the BPF sampler: %m");
    struct bpf_program *program = configure(sampler, options);

    struct follow_target target = {options->target, options->hierarchy_id};
    int r = follow_prepare(bpf->obj, &bpf->rodata->follow_settings, &target, reason);
    if (r < 0)
        return r;
    r = sampler_bpf__load(bpf) ?: use_counts(sampler) ?: sampler_bpf__attach(bpf);
    if (r < 0)
        return reason_set(reason, r, "cannot load the BPF sampler: %m");
    r = follow_start(bpf->obj, &target, reason);
    return r < 0 || options->off_cpu ? r
                                     : trigger_attach(&sampler->trigger, bpf_program__fd(program), reason);
}

static int start_serving(struct sampler *sampler, const struct sampler_options *options)
{
    struct sampler_bpf *bpf = sampler->bpf;
    sampler->files.ksym = ksym_new();
    sampler->stalls = (struct stalls){&sampler->files, bpf_map__fd(bpf->maps.tables)};
    sampler->tally = (struct tally){&sampler->files, &sampler->stalls,
                                    options->off_cpu                 ? TALLY_BLOCKED
                                    : sampler->trigger.measures_time ? TALLY_SAMPLES
                                                                     : TALLY_EVENTS};
    sampler->reader =
        (struct record_reader){&sampler->tally, bpf_map__fd(bpf->maps.described_files),
                               bpf_map__fd(bpf->maps.chosen), options->choose, options->context};
    sampler->harvested_ns = sampler->taken_ns = clock_ns(CLOCK_MONOTONIC);
    if ((options->debug_directory && !(sampler->files.debug_directory = strdup(options->debug_directory))) ||
        !(sampler->ring =
              ring_buffer__new(bpf_map__fd(bpf->maps.records), record_read, &sampler->reader, NULL)) ||
        (sampler->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return negative_errno();
    return thread_start(&sampler->thread, serve, sampler);
}

DEFINE_CLEANUP(struct sampler *, sampler_free)

int sampler_new(const struct sampler_options *options, struct sampler **sampler, struct reason *reason)
{
    AUTO(sampler_freep) struct sampler *new = malloc(sizeof *new);
    if (!new)
        return reason_set(reason, -ENOMEM, "cannot profile: %m");
    *new = (struct sampler){.stop_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = options->off_cpu ? 0 : trigger_choose(&new->trigger, options->event, options->frequency, reason);
    if (r == 0)
        r = parser_start(&new->files.parser, reason);
    if (r == 0)
        r = load(new, options, reason);
    if (r < 0)
        return r;
    r = start_serving(new, options);
    if (r < 0)
        return reason_set(reason, r, "cannot read from the BPF sampler: %m");
    sampler_enable(new, options->from_exec);
    *sampler = TAKE(new);
    return 0;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->thread.stack) {
        eventfd_write(sampler->stop_fd, 1);
        thread_join(&sampler->thread);
    }
    closep(&sampler->stop_fd);
    trigger_release(&sampler->trigger);
    ring_buffer__free(sampler->ring);
    sampler_bpf__destroy(sampler->bpf);
    tally_release(&sampler->tally);
    stalls_expire(&sampler->stalls, true);
    code_files_release(&sampler->files);
    free(sampler);
    malloc_trim(0);
}

static void describe(const struct sampler *sampler, uint64_t duration_ns, struct stacks_info *info)
{
    enum tally_weight weight = sampler->tally.weight;
    *info = (struct stacks_info){.period = weight == TALLY_SAMPLES ? sampler->trigger.period_ns : 0,
                                 .start_ns = clock_ns(CLOCK_REALTIME) - duration_ns,
                                 .duration_ns = duration_ns};
    snprintf(info->unit, sizeof info->unit, weight == TALLY_EVENTS ? "count" : "nanoseconds");
    snprintf(info->type, sizeof info->type, "%s",
             weight == TALLY_SAMPLES   ? "cpu"
             : weight == TALLY_BLOCKED ? "off-cpu"
                                       : sampler->trigger.list.events[0].name);
}

int sampler_take(struct sampler *sampler, struct stacks **profile, struct reason *reason)
{
    pthread_mutex_lock(&sampler->lock);
    bpf_link__destroy(TAKE(sampler->bpf->links.on_switch));
    struct stacks_info info;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    describe(sampler, now_ns - sampler->taken_ns, &info);
    sampler->taken_ns = now_ns;
    int r = harvest(sampler, sampler->tally.weight == TALLY_BLOCKED);
    if (r == 0) {
        *profile = TAKE(sampler->tally.profile);
        *stacks_info(*profile) = info;
    }
    if (sampler->reader.choose)
        trigger_refresh(&sampler->trigger);
    pthread_mutex_unlock(&sampler->lock);
    return r < 0 ? reason_set(reason, r, "cannot collect the samples: %m") : 0;
}

void sampler_enable(struct sampler *sampler, bool enabled)
{
    sampler->bpf->bss->enabled = enabled;
}

struct sampler_totals sampler_totals(const struct sampler *sampler)
{
    return (struct sampler_totals){sampler->bpf->bss->n_samples, sampler->bpf->bss->n_lost + sampler->n_lost,
                                   sampler->n_stalled, sampler->bpf->bss->spent_ns};
}

struct json_object *sampler_totals_json(struct sampler_totals totals)
{
    struct json_object *json = json_object_new_object();
    if (json) {
        json_object_object_add(json, "samples", json_object_new_uint64(totals.samples));
        json_object_object_add(json, "lost", json_object_new_uint64(totals.lost));
        json_object_object_add(json, "stalled", json_object_new_uint64(totals.stalled));
        json_object_object_add(json, "kernelNs", json_object_new_uint64(totals.kernel_ns));
    }
    return json;
}
