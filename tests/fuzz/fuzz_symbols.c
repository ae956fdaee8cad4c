/* A workload's file, read as ELF, as a JIT map and as kallsyms. */
#include <assert.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/symbols/image.h"
#include "lib/symbols/listings.h"
#include "tests/fuzz/fuzzer.h"

static void check_table(const struct symtab *table)
{
    for (size_t i = 0; i < table->n_symbols; i++) {
        const struct symbol *symbol = &table->symbols[i];
        assert(i == 0 || symbol[-1].start < symbol->start);
        assert(symtab_find(table, symbol->start) == (*symtab_name(table, symbol) ? symbol : NULL));
    }
}

static void read_elf(int fd, size_t size)
{
    AUTO(image_freep) struct image *image = NULL;
    if (image_open(fd, &image, NULL) < 0)
        return;
    uint64_t offsets[] = {size / 8, size / 4, size / 2};
    if (image_load_symbols(image, fd) == 0)
        check_table(image_symbols(image));
    if (image_load_symbols_at(image, -1, offsets, ARRAY_SIZE(offsets)) == 0)
        check_table(image_symbols(image));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(closep) int fd = memfd_create("input", 0);
    if (fd < 0 || file_write_all(fd, data, size) < 0)
        abort();
    read_elf(fd, size);
    int (*const readers[])(int, struct symtab *) = {jitmap_read, kallsyms_read};
    for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
        AUTO(symtab_release) struct symtab table = {0};
        if (readers[i](fd, &table) == 0)
            check_table(&table);
    }
    return 0;
}
