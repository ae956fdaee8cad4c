/*
 * A workload's file is made into unwind tables, and each rule is followed through a stack of the same bytes.
 */
#define UNWIND_WALKER

#include <assert.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/unwind/cfi.h"
#include "tests/fuzz/fuzzer.h"

#define BLOCKS 4

/*
 * libdw allocates for any register number that a file names. perfd-parse has a limit too, where that fails.
 */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

struct memory {
    const uint8_t *bytes;
    size_t size;
};

UNWIND_INLINE bool unwind_read(void *process, __u64 address, __u64 *value)
{
    const struct memory *memory = process;
    if (address > memory->size - sizeof *value)
        return false;
    memcpy(value, memory->bytes + address, sizeof *value);
    return true;
}

UNWIND_INLINE bool unwind_is_code(void *process, __u64 address)
{
    return address < ((const struct memory *)process)->size;
}

static void check_rows(const struct unwind_table *table, struct memory *memory)
{
    for (size_t row = 0; row < UNWIND_ROWS && table->starts[row] < UNWIND_BLOCK; row++) {
        assert(table->starts[row] < table->end);
        assert(unwind_find_rule(table, table->starts[row]) == &table->rules[row]);
        struct unwind_state state = {.pc = table->starts[row], .known = ~0U, .interrupted = true};
        for (size_t i = 0; i < UNWIND_REGISTERS; i++)
            state.registers[i] = 8 * i;
        for (int depth = 0; depth < 3 && unwind_step(&state, &table->rules[row], memory) == UNWIND_MORE;
             depth++)
            assert(state.known >> UNWIND_SP & 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(closep) int fd = memfd_create("input", 0);
    if (fd < 0 || file_write_all(fd, data, size) < 0)
        abort();
    AUTO(image_freep) struct image *image = NULL;
    AUTO(cfi_freep) struct cfi *cfi = NULL;
    if (image_open(fd, &image, NULL) < 0 || cfi_open(image, &cfi) < 0)
        return 0;
    for (uint64_t offset = 0, start; offset < MIN(size, BLOCKS * UNWIND_BLOCK);) {
        struct unwind_table table;
        cfi_table(cfi, offset, &table);
        assert(table.end > offset % UNWIND_BLOCK && table.end <= UNWIND_BLOCK);
        check_rows(&table, &(struct memory){data, size});
        cfi_function(cfi, offset + table.starts[1], &start);
        offset += table.end - offset % UNWIND_BLOCK;
    }
    return 0;
}
