/* The fields of a tracepoint's record, as text or JSON. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/symbols/symtab.h"
#include "lib/trace/layouts.h"

/* Appends " name=value ...", or the members of an object. A kernel function's address becomes its name. */
void fields_print(struct buffer *out, const struct layout *layout, const char *record, size_t size,
                  const struct symtab *symbols, bool json);
