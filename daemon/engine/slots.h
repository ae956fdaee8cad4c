/* User space's side of the slots: gives them to cgroups that the kernel side did not see made, and frees
 * them. */
#pragma once

#include "daemon/engine/kernel.h"
#include "lib/base/buffer.h"
#include "lib/counts/hierarchy.h"

struct walk {
    uint64_t untracked; /* cgroups left without a slot */
    uint64_t refused;   /* control->refused when the walk began */
};

/* Gives each cgroup a slot, while they last. For a worker; no slot may be freed meanwhile. */
int slots_walk(const struct kernel *kernel, const struct hierarchy *hierarchy, struct walk *walk,
               struct reason *reason);

/* Appends the cgroup's own name. */
int slots_read_name(const struct kernel *kernel, uint32_t slot, struct buffer *name);

/* One more than the highest slot that has ever been used. Maps them all. */
int slots_count(struct kernel *kernel, uint32_t at_least, uint32_t *n_slots);

/* From the next flush of each CPU on, nothing is charged to the slot. */
void slots_close(const struct kernel *kernel, uint32_t slot);

/* Empties a closed slot. It may be done again. */
void slots_clear(const struct kernel *kernel, uint32_t slot);

/* Offers an empty slot for use, which must happen at most once. */
void slots_free(const struct kernel *kernel, uint32_t slot);

/* Finishes giving out a slot, in case the process before was killed while it did that. */
void slots_repair(const struct kernel *kernel, uint32_t n_slots);
