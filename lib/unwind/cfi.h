/* Unwind tables from a file's .eh_frame. perfd itself never links this. */
#pragma once

#include "lib/symbols/image.h"
#include "lib/unwind/step.h"

struct cfi;

/* The image must outlive it. One without .eh_frame, or for another architecture, is no error. */
int cfi_open(const struct image *image, struct cfi **cfi);
void cfi_free(struct cfi *cfi);
DEFINE_CLEANUP(struct cfi *, cfi_free)

/* The rules from a file offset on: to the end of its block, or as many as fit. */
void cfi_table(struct cfi *cfi, uint64_t offset, struct unwind_table *table);

/* Where the function that holds a file offset begins, as an address. It needs no symbols. */
bool cfi_function(struct cfi *cfi, uint64_t offset, uint64_t *address);
