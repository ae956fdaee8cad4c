/* The traced programs' files. Trace says only which way each branch went: the rest is read from them. */
#pragma once

#include "lib/base/map.h"
#include "lib/symbols/image.h"

#define CODE_KERNEL "[kernel.kallsyms]"
#define CODE_BUILD_ID_SIZE 20 /* perf.data cuts or pads them to this */

struct code_files;

/* Opened when first read. */
struct code_file {
    struct code_files *files;
    bool kernel, tried;
    uint8_t build_id[CODE_BUILD_ID_SIZE]; /* as recorded; zeros if it was not */
    char *failure;                        /* why it has no bytes */
    uint8_t *bytes;
    size_t size;
    struct image *image; /* NULL if it is not ELF */
    /* A vmlinux is found by address: its `anchor` symbol, if it has it, was loaded at `anchor_address`. */
    char anchor[16];
    uint64_t anchor_address, slide;
    char path[];
};

struct code_mapping {
    uint64_t start, end, offset;
    uint64_t since; /* the stamp of its record */
    uint64_t reach; /* the highest end of this mapping and of those before it in its address space */
    struct code_file *file;
};

struct code_files {
    const char *symfs, *vmlinux; /* either may be NULL */
    bool same_kernel;            /* as the one that runs here */
    struct map by_path;
};

void code_files_release(struct code_files *files);

/* NULL if out of memory. */
struct code_file *code_files_get(struct code_files *files, const char *path, bool kernel);

/* Fails only for lack of memory. A file that cannot be used gets a `failure`. */
int code_file_open(struct code_file *file);

/* The code from `address` on, or NULL. `mapping` may be NULL. */
const uint8_t *code_bytes(const struct code_mapping *mapping, uint64_t address, size_t *size);

/* The function, perhaps mangled, or NULL. `into` gets the distance from its start. */
const char *code_symbol(const struct code_mapping *mapping, uint64_t address, uint64_t *into);

bool code_is_entry_point(const struct code_mapping *mapping, uint64_t address);
