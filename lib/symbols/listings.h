/* Symbols listed as text. Each reads `fd` from its start into an empty table, and sorts it. Lines that make
 * no sense are skipped. */
#pragma once

#include "lib/symbols/symtab.h"

#define LISTING_BYTES_MAX (256u << 20)

/* The functions in /proc/kallsyms. The table stays empty if the kernel hides its addresses. */
int kallsyms_read(int fd, struct symtab *table);

/* A JIT's perf-PID.map: "START SIZE NAME" in hexadecimal. Of two lines with one start, the later wins. */
int jitmap_read(int fd, struct symtab *table);
