/* An ELF executable or library, of any architecture. perfd itself never links this. */
#pragma once

#include <stdbool.h>

#include "lib/base/basics.h"
#include "lib/base/reason.h"
#include "lib/symbols/buildid.h"
#include "lib/symbols/symtab.h"

struct image;

/* Maps the file; the caller may close `fd`. -ENOEXEC if it is not ELF. */
int image_open(int fd, struct image **image, struct reason *reason);
void image_free(struct image *image);
DEFINE_CLEANUP(struct image *, image_free)

/* Its size is 0 if the file has none. */
const struct build_id *image_build_id(const struct image *image);

/* The address at which a program begins, or 0. */
uint64_t image_entry(const struct image *image);

/* From a file offset to the address that the file's own tables use, and back. False outside the segments. */
bool image_address(const struct image *image, uint64_t offset, uint64_t *address);
bool image_offset(const struct image *image, uint64_t address, uint64_t *offset);

/* The file's bytes from `offset` on, or NULL past its end. */
const uint8_t *image_bytes(const struct image *image, uint64_t offset, size_t *size);

/*
 * Reads the functions of .symtab and .dynsym, and those of a separate debug file unless `debug_fd` is -1 (see
 * build_id_open_debug()). A debug file that is damaged, or is of another build, is ignored.
 */
int image_load_symbols(struct image *image, int debug_fd);

/* The same, keeping only what these file offsets need: little time and memory, however large the file. */
int image_load_symbols_at(struct image *image, int debug_fd, const uint64_t *offsets, size_t n_offsets);

/* Empty until they are loaded. */
const struct symtab *image_symbols(const struct image *image);

/*
 * The function at a file offset, perhaps mangled, or NULL. `into`, if given, gets the distance from its
 * start.
 */
const char *image_symbol(const struct image *image, uint64_t offset, uint64_t *into);

struct Elf *image_elf(const struct image *image);
