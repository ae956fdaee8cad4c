/* Decodes a recording's trace: all CPUs' steps, merged in the order in which they happened. */
#pragma once

#include "lib/coresight/fragments.h"
#include "lib/coresight/step.h"

struct decode_hooks {
    /* Steps of one fragment that follow one another. An error ends the decoding. */
    int (*steps)(void *context, const struct fragment *fragment, const struct step *steps, size_t count);
    void *context;
    int (*progress)(void *context, uint64_t done, uint64_t total); /* likewise; may be NULL */
    void *progress_context;
};

struct decode_totals {
    uint64_t instructions;
    uint64_t gaps[GAP_COUNT]; /* one with two causes counts twice */
};

/*
 * `reason` is set unless the error is -ENOMEM or a hook's. The recording's own damage is left to the caller.
 */
int decode(struct recording *recording, const struct decode_hooks *hooks, struct decode_totals *totals,
           struct reason *reason);
