#include "lib/symbols/symtab.h"

#include "lib/base/basics.h"

/* How far back a search looks for a function that encloses smaller symbols. */
#define NESTING_MAX 8

void symtab_release(struct symtab *table)
{
    free(table->symbols);
    buffer_release(&table->names);
    *table = (struct symtab){0};
}

int symtab_add(struct symtab *table, uint64_t start, uint64_t size, uint8_t rank, const char *name,
               size_t name_size)
{
    name_size = MIN(name_size, SYMBOL_NAME_MAX);
    if (table->names.size + name_size + 2 > UINT32_MAX)
        return -EFBIG;
    char *room = buffer_reserve(&table->names, name_size + 2);
    if (!room ||
        array_reserve(&table->symbols, &table->capacity, table->n_symbols + 1, sizeof *table->symbols) < 0)
        return -ENOMEM;

    /* The rank lies before the name, which keeps a symbol at 16 bytes. */
    room[0] = (char)rank;
    memcpy(room + 1, name, name_size);
    room[name_size + 1] = '\0';
    table->symbols[table->n_symbols++] =
        (struct symbol){.start = start, .size = MIN(size, UINT32_MAX), .name = table->names.size + 1};
    table->names.size += name_size + 2;
    return 0;
}

static uint8_t rank_of(const struct symtab *table, const struct symbol *symbol)
{
    return (uint8_t)symtab_name(table, symbol)[-1];
}

/* A stable radix sort over the bytes in which starts differ: several times faster than qsort(). */
static int sort_by_start(struct symtab *table)
{
    size_t n = table->n_symbols;
    uint64_t differing = 0;
    bool sorted = true;
    for (size_t i = 1; i < n; i++) {
        differing |= table->symbols[i].start ^ table->symbols[0].start;
        sorted &= table->symbols[i - 1].start <= table->symbols[i].start;
    }
    if (sorted)
        return 0;

    AUTO(freep) struct symbol *spare = calloc(n, sizeof *spare);
    if (!spare)
        return -ENOMEM;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 0xff))
            continue;
        struct symbol *from = table->symbols;
        size_t place[257] = {0};
        for (size_t i = 0; i < n; i++)
            place[(from[i].start >> shift & 0xff) + 1]++;
        for (size_t i = 1; i < ARRAY_SIZE(place); i++)
            place[i] += place[i - 1];
        for (size_t i = 0; i < n; i++)
            spare[place[from[i].start >> shift & 0xff]++] = from[i];
        table->symbols = spare;
        table->capacity = n;
        spare = from;
    }
    return 0;
}

int symtab_sort(struct symtab *table)
{
    int r = sort_by_start(table);
    if (r < 0)
        return r;
    size_t kept = 0;
    for (size_t i = 0; i < table->n_symbols; i++) {
        struct symbol symbol = table->symbols[i];
        if (kept == 0 || table->symbols[kept - 1].start != symbol.start)
            table->symbols[kept++] = symbol;
        else if (rank_of(table, &symbol) >= rank_of(table, &table->symbols[kept - 1]))
            table->symbols[kept - 1] = symbol;
    }
    table->n_symbols = kept;
    return 0;
}

const struct symbol *symtab_find(const struct symtab *table, uint64_t address)
{
    size_t after = 0;
    for (size_t end = table->n_symbols; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (table->symbols[middle].start <= address)
            after = middle + 1;
        else
            end = middle;
    }
    for (size_t back = 1; back <= MIN(after, NESTING_MAX); back++) {
        const struct symbol *symbol = &table->symbols[after - back];
        if (symbol->size ? address - symbol->start < symbol->size : back == 1)
            return *symtab_name(table, symbol) ? symbol : NULL;
    }
    return NULL;
}
