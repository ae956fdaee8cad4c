#pragma once

#include "lib/coresight/recording.h"
#include "lib/stacks/render.h"

struct decode_options {
    const char *input, *output; /* "-" for the standard ones */
    struct recording_options recording;
    unsigned kinds; /* of branches, as bits */
    uint64_t period;
    bool json, dump, profile;
    enum render_format format; /* of the profile */
};

/* Exits on wrong usage. */
void decode_options_parse(int argc, char **argv, struct decode_options *options);
