/* Profiles in pprof's format: gzipped protocol buffers. It keeps all that a profile holds. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/reason.h"
#include "lib/stacks/stacks.h"

/* Appends the profile. If `base` is not NULL, its samples follow, negated and labelled as pprof's -diff_base
 * does it. */
int pprof_write(const struct stacks *stacks, const struct stacks *base, struct buffer *out);

/* Reads a profile, gzipped or not. Of another program's, it takes the default sample type. */
int pprof_read(const void *bytes, size_t size, struct stacks **stacks, struct reason *reason);
