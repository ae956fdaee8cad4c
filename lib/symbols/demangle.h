#pragma once

#include "lib/base/buffer.h"

/* Appends a C++ or Rust name as people write it, without parameters or hash, and any other name as it is.
 * Only `out` allocates. */
void demangle(struct buffer *out, const char *name);
