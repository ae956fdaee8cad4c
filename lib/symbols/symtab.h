/* Names by address: the table behind ELF symbols, kallsyms and JIT maps. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/buffer.h"

/* Longer names are cut. */
#define SYMBOL_NAME_MAX 4096

struct symbol {
    uint64_t start;
    uint32_t size;
    uint32_t name; /* for symtab_name() */
};

/* Zeroed is empty. Add, then sort, then find. */
struct symtab {
    struct symbol *symbols;
    size_t n_symbols, capacity;
    struct buffer names;
};

/* Frees the contents and leaves an empty table. Suits AUTO(). */
void symtab_release(struct symtab *table);

/* Copies the name. A symbol of size 0 reaches to the next one, and one with an empty name only ends others.
 * Among symbols with one start, the highest `rank` wins, and then the last added. */
int symtab_add(struct symtab *table, uint64_t start, uint64_t size, uint8_t rank, const char *name,
               size_t name_size);
int symtab_sort(struct symtab *table);

/* NULL if no symbol covers the address. */
const struct symbol *symtab_find(const struct symtab *table, uint64_t address);

/* As stored, so perhaps mangled. */
static inline const char *symtab_name(const struct symtab *table, const struct symbol *symbol)
{
    return table->names.data + symbol->name;
}
