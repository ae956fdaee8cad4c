/* The counting programs and their maps, held by fd alone so that a later process can take them over. */
#pragma once

#include "bpf/counters/layout.h"
#include "daemon/engine/engine.h"

enum kernel_fd {
    KERNEL_CPUS,
    KERNEL_CONTROL,
    KERNEL_SLOTS,
    KERNEL_MORE_BLOCKS,
    KERNEL_SLOTS_BY_ID,
    KERNEL_FREE_SLOTS,
    KERNEL_NAMES,
    KERNEL_PERF_EVENTS,
    KERNEL_WAITERS,
    KERNEL_NOTICES,
    KERNEL_EVEN_SHARES,
    KERNEL_ODD_SHARES,
    KERNEL_SERVE,
    KERNEL_ON_SWITCH,
    KERNEL_ON_TIMER,
    KERNEL_ON_MKDIR,
    KERNEL_ON_RMDIR,
    KERNEL_ON_RENAME,
    KERNEL_ON_MOVE,
    KERNEL_ON_HOTPLUG,
    KERNEL_FIRST_BLOCK,
    KERNEL_FDS = KERNEL_FIRST_BLOCK + BLOCKS_MAX,
};

struct kernel_shape {
    uint32_t n_cpus, n_slots;
    int32_t hierarchy_id;
    uint32_t by_cpu;
};

struct kernel {
    struct kernel_shape shape;
    const struct engine_store *store; /* may be NULL */
    int fds[KERNEL_FDS];

    struct cpu_state *cpus;
    struct control *control;

    /* Some kernels make all of a mapping resident, so only slots that have been used are mapped. */
    uint32_t n_mapped_slots, n_mapped_blocks;
    struct slot_info *slots;
    struct block *blocks[BLOCKS_MAX];
};

void kernel_init(struct kernel *kernel, const struct kernel_shape *shape, const struct engine_store *store);

/* Can stall. Leaves the kernel as kernel_init() did. */
void kernel_release(struct kernel *kernel);

/* Loads and attaches the programs, to count on `cpus`, or on all if that is NULL. Can stall. */
int kernel_load(struct kernel *kernel, const struct cpulist *cpus, struct reason *reason);

/* -ENOENT unless the store has all of it. */
int kernel_adopt(struct kernel *kernel);
void kernel_keep(const struct kernel *kernel);

/* Make the maps that some events need. They can stall, and may run beside the loop. */
int kernel_provide_blocks(struct kernel *kernel, uint32_t n_blocks);
int kernel_provide_waiters(struct kernel *kernel);

/* Maps at least so many slots of so many blocks. Pointers into the mappings then become invalid. */
int kernel_map_slots(struct kernel *kernel, uint32_t n_slots, uint32_t n_blocks);

/* Runs a request on that CPU. -ENXIO if it is offline. */
int kernel_request(const struct kernel *kernel, int cpu, enum request request);

uint64_t kernel_map_bytes(const struct kernel *kernel);

static inline const __u64 *kernel_column(const struct kernel *kernel, uint32_t slot, unsigned column)
{
    return &kernel->blocks[column / BLOCK_COLUMNS][slot].columns[column % BLOCK_COLUMNS];
}

/* For memory that the programs write meanwhile. */
#define KERNEL_READ(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
