#include "daemon/engine/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "bpf/counters.skel.h"
#include "lib/base/file.h"

#define REMOVALS_PER_NOTICE_MAX 256
#define MAPPED_SLOTS_MIN 1024

DEFINE_CLEANUP(struct counters_bpf *, counters_bpf__destroy)

void kernel_init(struct kernel *kernel, const struct kernel_shape *shape, const struct engine_store *store)
{
    *kernel = (struct kernel){.shape = *shape, .store = store};
    for (int i = 0; i < KERNEL_FDS; i++)
        kernel->fds[i] = -1;
}

static void unmap(void *address, size_t size)
{
    if (address)
        munmap(address, size);
}

static void unmap_slots(struct kernel *kernel)
{
    unmap(kernel->slots, kernel->n_mapped_slots * sizeof *kernel->slots);
    for (uint32_t i = 0; i < kernel->n_mapped_blocks; i++)
        unmap(kernel->blocks[i], kernel->n_mapped_slots * sizeof(struct block));
}

void kernel_release(struct kernel *kernel)
{
    unmap_slots(kernel);
    unmap(kernel->cpus, kernel->shape.n_cpus * sizeof *kernel->cpus);
    unmap(kernel->control, sizeof *kernel->control);
    for (int i = 0; i < KERNEL_FDS; i++)
        closep(&kernel->fds[i]);
    struct kernel_shape shape = kernel->shape;
    kernel_init(kernel, &shape, kernel->store);
}

static void *map_fd(const struct kernel *kernel, unsigned which, size_t size)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, kernel->fds[which], 0);
    return address == MAP_FAILED ? NULL : address;
}

int kernel_map_slots(struct kernel *kernel, uint32_t n_slots, uint32_t n_blocks)
{
    if (n_slots <= kernel->n_mapped_slots && n_blocks <= kernel->n_mapped_blocks)
        return 0;
    struct kernel grown = {.n_mapped_slots = kernel->n_mapped_slots};
    if (n_slots > kernel->n_mapped_slots)
        grown.n_mapped_slots = MIN(MAX(n_slots + n_slots / 2, MAPPED_SLOTS_MIN), kernel->shape.n_slots);
    grown.n_mapped_blocks = MAX(n_blocks, kernel->n_mapped_blocks);

    grown.slots = map_fd(kernel, KERNEL_SLOTS, grown.n_mapped_slots * sizeof *grown.slots);
    bool mapped = grown.slots;
    for (uint32_t i = 0; i < grown.n_mapped_blocks; i++) {
        grown.blocks[i] = map_fd(kernel, KERNEL_FIRST_BLOCK + i, grown.n_mapped_slots * sizeof(struct block));
        mapped = mapped && grown.blocks[i];
    }
    unmap_slots(mapped ? kernel : &grown);
    if (!mapped)
        return -ENOMEM;
    kernel->n_mapped_slots = grown.n_mapped_slots;
    kernel->n_mapped_blocks = grown.n_mapped_blocks;
    kernel->slots = grown.slots;
    memcpy(kernel->blocks, grown.blocks, sizeof grown.blocks);
    return 0;
}

static int map_shared(struct kernel *kernel)
{
    kernel->cpus = map_fd(kernel, KERNEL_CPUS, kernel->shape.n_cpus * sizeof *kernel->cpus);
    kernel->control = map_fd(kernel, KERNEL_CONTROL, sizeof *kernel->control);
    if (!kernel->cpus || !kernel->control)
        return -ENOMEM;
    uint32_t n_blocks = 1;
    while (n_blocks < BLOCKS_MAX && kernel->fds[KERNEL_FIRST_BLOCK + n_blocks] >= 0)
        n_blocks++;
    return kernel_map_slots(kernel, SLOT_ROOT + 1, n_blocks);
}

static int run_serve(const struct kernel *kernel, int cpu, uint64_t request, uint64_t first, uint64_t last)
{
    uint64_t arguments[] = {request, first, last};
    struct bpf_test_run_opts options = {
        .sz = sizeof options,
        .ctx_in = arguments,
        .ctx_size_in = sizeof arguments,
        .flags = cpu < 0 ? 0 : BPF_F_TEST_RUN_ON_CPU,
        .cpu = (uint32_t)MAX(cpu, 0),
    };
    int r;
    do
        r = bpf_prog_test_run_opts(kernel->fds[KERNEL_SERVE], &options);
    while (r == 0 && options.retval != 0);
    return r;
}

int kernel_request(const struct kernel *kernel, int cpu, enum request request)
{
    return run_serve(kernel, cpu, request, 0, 0);
}

static int fill_free_slots(const struct kernel *kernel)
{
    int r = 0;
    for (int64_t first = kernel->shape.n_slots - 1; r == 0 && first > SLOT_ROOT; first -= FILL_MAX)
        r = run_serve(kernel, -1, REQUEST_FILL, (uint64_t)first, SLOT_ROOT + 1);
    return r;
}

static void set_sizes(struct counters_bpf *bpf, const struct kernel_shape *shape)
{
    uint32_t per_notice = REMOVALS_PER_NOTICE_MAX, n_cgroups = shape->n_slots - SLOT_ROOT;
    while (per_notice > 1 && per_notice > n_cgroups / 512)
        per_notice /= 2;
    bpf->rodata->removals_per_notice_mask = per_notice - 1;
    bpf->rodata->hierarchy_id = shape->hierarchy_id;
    bpf->rodata->n_cpus = shape->n_cpus;
    bpf->rodata->by_cpu = shape->by_cpu;

    bpf_map__set_max_entries(bpf->maps.cpus, shape->n_cpus);
    bpf_map__set_max_entries(bpf->maps.perf_events, shape->n_cpus * 2 * COUNTERS_MAX);
    bpf_map__set_max_entries(bpf->maps.slots, shape->n_slots);
    bpf_map__set_max_entries(bpf->maps.first_blocks, shape->n_slots);
    bpf_map__set_max_entries(bpf->maps.slots_by_id, n_cgroups);
    bpf_map__set_max_entries(bpf->maps.free_slots, n_cgroups);
    bpf_map__set_max_entries(bpf->maps.names, MAX(2 * n_cgroups, 1024));
    bpf_map__set_max_entries(bpf->maps.even_shares, shape->by_cpu ? SHARES_MAX : 1);
    bpf_map__set_max_entries(bpf->maps.odd_shares, shape->by_cpu ? SHARES_MAX : 1);
    bpf_map__set_max_entries(bpf->maps.notices, getpagesize());
}

static int hold_fds(struct kernel *kernel, const struct counters_bpf *bpf)
{
    const int fds[] = {
        [KERNEL_CPUS] = bpf_map__fd(bpf->maps.cpus),
        [KERNEL_CONTROL] = bpf_map__fd(bpf->maps.control),
        [KERNEL_SLOTS] = bpf_map__fd(bpf->maps.slots),
        [KERNEL_MORE_BLOCKS] = bpf_map__fd(bpf->maps.more_blocks),
        [KERNEL_SLOTS_BY_ID] = bpf_map__fd(bpf->maps.slots_by_id),
        [KERNEL_FREE_SLOTS] = bpf_map__fd(bpf->maps.free_slots),
        [KERNEL_NAMES] = bpf_map__fd(bpf->maps.names),
        [KERNEL_PERF_EVENTS] = bpf_map__fd(bpf->maps.perf_events),
        [KERNEL_WAITERS] = bpf_map__fd(bpf->maps.waiters),
        [KERNEL_NOTICES] = bpf_map__fd(bpf->maps.notices),
        [KERNEL_EVEN_SHARES] = bpf_map__fd(bpf->maps.even_shares),
        [KERNEL_ODD_SHARES] = bpf_map__fd(bpf->maps.odd_shares),
        [KERNEL_SERVE] = bpf_program__fd(bpf->progs.serve),
        [KERNEL_ON_SWITCH] = bpf_link__fd(bpf->links.on_switch ?: bpf->links.on_switch_by_helpers),
        [KERNEL_ON_TIMER] = bpf_link__fd(bpf->links.on_timer),
        [KERNEL_ON_MKDIR] = bpf_link__fd(bpf->links.on_mkdir),
        [KERNEL_ON_RMDIR] = bpf_link__fd(bpf->links.on_rmdir),
        [KERNEL_ON_RENAME] = bpf_link__fd(bpf->links.on_rename),
        [KERNEL_ON_MOVE] = bpf_link__fd(bpf->links.on_move),
        [KERNEL_ON_HOTPLUG] = bpf_link__fd(bpf->links.on_hotplug),
        [KERNEL_FIRST_BLOCK] = bpf_map__fd(bpf->maps.first_blocks),
    };
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        if ((kernel->fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 0)) < 0)
            return negative_errno();
    return 0;
}

static int explain(int error, struct reason *reason)
{
    if (error == -EPERM)
        return reason_set(reason, error,
                          "cannot load BPF programs: %m. Run as root, or with CAP_BPF and CAP_PERFMON");
    if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        return reason_set(reason, error,
                          "cannot load BPF programs: the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)");
    return reason_set(reason, error,
                      "cannot load BPF programs: %m. They need Linux 5.10 or later, with CONFIG_BPF_SYSCALL, "
                      "CONFIG_BPF_EVENTS and CONFIG_BPF_JIT");
}

static bool has_direct_reads(void)
{
    struct btf *types = btf__load_vmlinux_btf();
    bool found = types && btf__find_by_name_kind(types, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0;
    btf__free(types);
    return found;
}

static int load(struct kernel *kernel, const struct cpulist *cpus, bool direct)
{
    AUTO(counters_bpf__destroyp) struct counters_bpf *bpf = counters_bpf__open();
    if (!bpf)
        return negative_errno();
    set_sizes(bpf, &kernel->shape);
    bpf_program__set_autoload(direct ? bpf->progs.on_switch_by_helpers : bpf->progs.on_switch, false);
    int r = counters_bpf__load(bpf);
    r = r ?: counters_bpf__attach(bpf);
    r = r ?: hold_fds(kernel, bpf);
    r = r ?: map_shared(kernel);
    for (uint32_t cpu = 0; r == 0 && cpus && cpu < kernel->shape.n_cpus; cpu++)
        kernel->cpus[cpu].left_out = !cpulist_has(cpus, (int)cpu);
    return r ?: fill_free_slots(kernel);
}

int kernel_load(struct kernel *kernel, const struct cpulist *cpus, struct reason *reason)
{
    bool direct = has_direct_reads();
    int r = load(kernel, cpus, direct);
    /* The faster program asks more of the verifier. */
    if (direct && (r == -E2BIG || r == -EINVAL || r == -EACCES)) {
        kernel_release(kernel);
        r = load(kernel, cpus, false);
    }
    /* Reading the kernel's BTF leaves megabytes in the heap. */
    malloc_trim(0);
    return r < 0 ? explain(r, reason) : 0;
}

struct store_name {
    char text[32];
};

static struct store_name store_name(unsigned which)
{
    struct store_name name;
    snprintf(name.text, sizeof name.text, "counters-%u", which);
    return name;
}

/*
 * libbpf probes the kernel at its first load, and believes the answers for good. Left to a job, that load
 * might come when no fd is free, and later ones would then leave their global data unmapped.
 */
static void let_libbpf_probe(void)
{
    AUTO(counters_bpf__destroyp) struct counters_bpf *bpf = counters_bpf__open();
    if (!bpf)
        return;
    set_sizes(bpf, &(struct kernel_shape){.n_cpus = 1, .n_slots = SLOT_ROOT + 1});
    struct bpf_program *program;
    bpf_object__for_each_program(program, bpf->obj)
        bpf_program__set_autoload(program, program == bpf->progs.on_mkdir);
    counters_bpf__load(bpf);
}

int kernel_adopt(struct kernel *kernel)
{
    let_libbpf_probe();
    bool whole = true;
    for (unsigned i = 0; i < KERNEL_FDS; i++) {
        kernel->fds[i] = kernel->store->take(kernel->store->context, store_name(i).text);
        whole = whole && (kernel->fds[i] >= 0 || i > KERNEL_FIRST_BLOCK);
    }
    return whole ? map_shared(kernel) : -ENOENT;
}

static void keep(const struct kernel *kernel, unsigned which)
{
    if (kernel->store)
        kernel->store->keep(kernel->store->context, store_name(which).text, MAX(kernel->fds[which], -1));
}

void kernel_keep(const struct kernel *kernel)
{
    for (unsigned i = 0; i < KERNEL_FDS; i++)
        keep(kernel, i);
}

int kernel_provide_blocks(struct kernel *kernel, uint32_t n_blocks)
{
    struct bpf_map_create_opts options = {.sz = sizeof options,
                                          .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP};
    for (uint32_t i = 1; i < n_blocks; i++) {
        if (kernel->fds[KERNEL_FIRST_BLOCK + i] >= 0)
            continue;
        AUTO(closep)
        int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "later_blocks", sizeof(uint32_t), sizeof(struct block),
                                kernel->shape.n_slots, &options);
        int r = fd < 0 ? fd : bpf_map_update_elem(kernel->fds[KERNEL_MORE_BLOCKS], &i, &fd, BPF_ANY);
        if (r < 0)
            return r;
        __atomic_store_n(&kernel->fds[KERNEL_FIRST_BLOCK + i], take_fd(&fd), __ATOMIC_RELAXED);
        keep(kernel, KERNEL_FIRST_BLOCK + i);
    }
    return 0;
}

int kernel_provide_waiters(struct kernel *kernel)
{
    uint32_t key = 0;
    AUTO(closep)
    int fd =
        bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "waits", sizeof(uint32_t), sizeof(uint64_t), WAITERS_MAX, NULL);
    return fd < 0 ? fd : bpf_map_update_elem(kernel->fds[KERNEL_WAITERS], &key, &fd, BPF_ANY);
}

uint64_t kernel_map_bytes(const struct kernel *kernel)
{
    uint64_t bytes = 0;
    for (unsigned i = 0; i < KERNEL_FDS; i++) {
        int fd = KERNEL_READ(kernel->fds[i]);
        if (fd < 0 || (i >= KERNEL_SERVE && i < KERNEL_FIRST_BLOCK))
            continue;
        char path[64];
        snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
        AUTO(buffer_release) struct buffer info = {0};
        const char *field =
            file_read(AT_FDCWD, path, SIZE_MAX, &info) < 0 ? NULL : strstr(info.data, "memlock:");
        bytes += field ? strtoull(field + strlen("memlock:"), NULL, 10) : 0;
    }
    return bytes;
}
