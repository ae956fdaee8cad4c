/* Why a stretch of execution is not known. */
#pragma once

enum gap {
    GAP_NONE,
    GAP_NO_IMAGE,    /* the code's file is missing */
    GAP_OVERFLOW,    /* the trace unit could not keep up */
    GAP_TRUNCATED,   /* the buffer was full */
    GAP_OVERWRITTEN, /* the buffer wrapped around */
    GAP_MISSING,     /* the file lacks the bytes */
    GAP_DAMAGED,     /* the bytes are no trace */
    GAP_COUNT,
};

static inline const char *gap_name(enum gap gap)
{
    static const char *const names[GAP_COUNT] = {
        "", "no image", "overflow", "truncated", "overwritten", "missing data", "damaged"};
    return names[gap];
}
