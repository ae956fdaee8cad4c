#include "lib/counts/scaling.h"

#include "lib/base/clock.h"

/* Above what forty events on one counter need. */
#define FACTOR_MAX 64
#define OPEN_MAX_NS NS_PER_S

/* Long enough for every multiplexed event to have had a turn. */
#define WINDOW_NS (500 * NS_PER_MS)

uint64_t scaling_advance(struct reading *since, const struct reading *now)
{
    uint64_t count = now->count - since->count;
    uint64_t covered = now->covered_ns - since->covered_ns, missed = now->missed_ns - since->missed_ns;
    bool thin = missed > (unsigned __int128)covered * FACTOR_MAX;
    if (thin && missed < OPEN_MAX_NS)
        return 0;
    *since = *now;
    return thin || missed == 0 ? 0 : (uint64_t)((unsigned __int128)count * missed / covered);
}

void coverage_update(struct coverage *coverage, const struct reading *now)
{
    uint64_t covered = now->covered_ns - coverage->since.covered_ns;
    uint64_t missed = now->missed_ns - coverage->since.missed_ns;
    if (covered + missed >= WINDOW_NS)
        coverage->since = *now;
    else if (covered == 0 || coverage->status == EVENT_MULTIPLEXED)
        return;
    coverage->status = covered == 0 ? EVENT_STARVED : missed > 0 ? EVENT_MULTIPLEXED : EVENT_COUNTING;
}
