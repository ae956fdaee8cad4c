/*
 * A tally maps keys to counts. As bytes, it is its cells in rising order of key, each as two LEB128 numbers:
 * the key's distance from the one before, and the count. No key or count is 0. Functions give -EUCLEAN for
 * other bytes.
 */
#pragma once

#include "lib/base/buffer.h"

struct tally_cell {
    uint64_t key, count;
};

struct tally_reader {
    const unsigned char *at, *end;
    struct tally_cell cell;
    bool damaged;
};

struct tally_reader tally_read(const void *bytes, size_t size);

/* Moves `cell` on. False at the end, and at damage. */
bool tally_next(struct tally_reader *reader);

/* Cells in any order; those with one key add up. Zeroed is empty. */
struct tally_draft {
    struct tally_cell *cells;
    size_t count, capacity;
    bool failed;
};

void tally_draft_add(struct tally_draft *draft, uint64_t key, uint64_t count);

/* Replaces the contents of `out`, and empties the draft. */
int tally_draft_finish(struct tally_draft *draft, struct buffer *out);
void tally_draft_release(struct tally_draft *draft);

/* Adds up tallies as a merge sort would, so that the time is n log n even if no two share a key. Zeroed is
 * empty. */
struct tally_sum {
    struct buffer levels[64]; /* level N holds the sum of 2^N, if that bit of `added` is set */
    struct buffer carry, scratch;
    uint64_t added;
};

int tally_sum_add(struct tally_sum *sum, const void *bytes, size_t size);

/* Replaces the contents of `out`. */
int tally_sum_finish(struct tally_sum *sum, struct buffer *out);
void tally_sum_release(struct tally_sum *sum);
