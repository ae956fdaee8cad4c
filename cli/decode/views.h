/* The three ways to show a recording. */
#pragma once

#include "cli/decode/options.h"
#include "cli/decode/output.h"
#include "cli/progress.h"
#include "lib/coresight/decode.h"

struct view {
    const struct decode_options *options;
    struct recording *recording;
    struct output output;
    struct progress progress;
    bool shows_progress;
    struct decode_totals totals;
    struct reason reason; /* unless the error is -ENOMEM or the output's */
};

int view_samples(struct view *view);
int view_profile(struct view *view);
int view_packets(struct view *view);
