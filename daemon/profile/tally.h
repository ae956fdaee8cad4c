/* Turns the sampler's stacks and counts into a profile with names. */
#pragma once

#include "daemon/profile/stalls.h"
#include "lib/stacks/stacks.h"

/* With this many new stacks, it is time for a harvest. */
#define TALLY_CROWDED (SAMPLER_STACKS / 2)

enum tally_weight {
    TALLY_SAMPLES, /* samples of CPU time */
    TALLY_EVENTS,  /* what their periods add up to */
    TALLY_BLOCKED, /* time off the CPU, which is counted long after its stack was seen */
};

/* Zeroed, with the first three set, is empty. */
struct tally {
    struct code_files *files;
    struct stalls *stalls;
    enum tally_weight weight;
    struct map stacks, cgroups; /* by id */
    size_t n_new;               /* stacks since the last harvest */
    struct stacks *profile;     /* NULL before the first harvest */
    uint64_t n_lost;
    double carry;
};

void tally_release(struct tally *tally);

void tally_add_cgroup(struct tally *tally, uint64_t id, const char *path);
void tally_add_stack(struct tally *tally, const struct sampler_stack_record *record);

/* Adds counts to the profile. Those that cannot be added are counted in `n_lost`. */
int tally_harvest(struct tally *tally, const __u64 *ids, const struct sampler_count *counts, size_t count);

/* Forgets what was last described before the current period. */
void tally_expire(struct tally *tally);
