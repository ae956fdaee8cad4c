#include <dlfcn.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/image.h"
#include "lib/symbols/listings.h"
#include "tests/unit/unit.h"

static const char *name_at(const struct symtab *table, uint64_t address)
{
    const struct symbol *symbol = symtab_find(table, address);
    return symbol ? symtab_name(table, symbol) : "none";
}

static void read_listing(int (*reader)(int, struct symtab *), const char *text, struct symtab *table)
{
    AUTO(closep) int fd = memfd_create("listing", 0);
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
    assert_int_equal(reader(fd, table), 0);
}

static void test_symbols_in_any_order_are_found(void **state)
{
    enum {
        COUNT = 500
    };
    for (uint64_t seed = 0, round = 0; round < 20; round++) {
        uint64_t starts[COUNT], at = random_next(&seed) >> 1;
        for (size_t i = 0; i < COUNT; i++)
            starts[i] = at += 16 + random_below(&seed, UINT64_C(1) << 2 * round);
        AUTO(symtab_release) struct symtab table = {0};
        for (size_t i = 0; i < COUNT; i++) {
            size_t picked = i * 211 % COUNT;
            char name[16];
            assert_int_equal(symtab_add(&table, starts[picked], 8, 0, name, sprintf(name, "%zu", picked)), 0);
        }
        assert_int_equal(symtab_sort(&table), 0);
        for (size_t i = 0; i < COUNT; i++) {
            assert_int_equal(strtol(name_at(&table, starts[i] + random_below(&seed, 8)), NULL, 10), i);
            assert_null(symtab_find(&table, starts[i] + 8));
            assert_null(symtab_find(&table, starts[i] - 1));
        }
    }
}

static void test_jit_map_as_runtimes_write_it(void **state)
{
    AUTO(buffer_release) struct buffer text = {0};
    buffer_add_text(&text,
                    "1000 100 old\r\n\n  0x2000\t0X10  LazyCompile:~a b.js:1 \nnonsense\n3000 0 empty\n");
    for (int i = 0; i < 20000; i++)
        buffer_add_text(&text, "5000 10 ");
    buffer_add_text(&text, "\n1000 80 new\n1010 4 inner\n4000 A last");
    AUTO(symtab_release) struct symtab table = {0};
    read_listing(jitmap_read, buffer_string(&text), &table);
    assert_string_equal(name_at(&table, 0x1000), "new");
    assert_string_equal(name_at(&table, 0x1012), "inner");
    assert_string_equal(name_at(&table, 0x1020), "new");
    assert_string_equal(name_at(&table, 0x200f), "LazyCompile:~a b.js:1");
    assert_string_equal(name_at(&table, 0x3000), "none");
    assert_string_equal(name_at(&table, 0x4009), "last");
    assert_string_equal(name_at(&table, 0x5000), "none");
}

static void test_kallsyms(void **state)
{
    AUTO(symtab_release) struct symtab table = {0};
    read_listing(
        kallsyms_read,
        "ffffffffc0001000 t in_module\t[ext4]\nffffffff81000000 T startup\nffffffff81000000 T _text\n"
        "ffffffff81000100 D data\nffffffff81000200 W weak\n0000000000000000 T hidden\n",
        &table);
    assert_string_equal(name_at(&table, 0xffffffff81000150), "startup");
    assert_string_equal(name_at(&table, 0xffffffff81000200), "weak");
    assert_string_equal(name_at(&table, 0xffffffffc0001010), "in_module");
    assert_string_equal(name_at(&table, 16), "none");
}

static void test_demangling(void **state)
{
    static const char *const cases[][2] = {
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<int, std::allocator<int> >::push_back"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_RNvNtCs1234_5crate6module3run", "crate::module::run"},
        {"_Zbroken", "_Zbroken"},
        {"i", "i"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buffer_release) struct buffer out = {0};
        demangle(&out, cases[i][0]);
        assert_string_equal(buffer_string(&out), cases[i][1]);
    }
}

static struct image *open_image(const char *path)
{
    AUTO(closep) int fd = open(path, O_RDONLY);
    struct image *image = NULL;
    assert_int_equal(image_open(fd, &image, NULL), 0);
    return image;
}

static void test_own_function_is_found(void **state)
{
    Dl_info self;
    assert_true(dladdr(open_image, &self));
    AUTO(image_freep) struct image *image = open_image("/proc/self/exe");
    assert_int_equal(image_load_symbols(image, -1), 0);
    uint64_t offset = 0, into = 0;
    assert_true(
        image_offset(image, (char *)test_own_function_is_found - (char *)self.dli_fbase + 4, &offset));
    assert_string_equal(image_symbol(image, offset, &into), __func__);
    assert_int_equal(into, 4);
}

static void test_loading_some_symbols_answers_as_loading_all(void **state)
{
    AUTO(image_freep) struct image *all = open_image("/proc/self/exe");
    AUTO(image_freep) struct image *some = open_image("/proc/self/exe");
    assert_int_equal(image_load_symbols(all, -1), 0);
    const struct symtab *table = image_symbols(all);
    for (uint64_t seed = 1, round = 0; round < 300; round++) {
        uint64_t offsets[8] = {0};
        for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
            image_offset(
                all, table->symbols[random_below(&seed, table->n_symbols)].start + random_below(&seed, 300),
                &offsets[i]);
        assert_int_equal(image_load_symbols_at(some, -1, offsets, ARRAY_SIZE(offsets)), 0);
        assert_true(image_symbols(some)->n_symbols < table->n_symbols);
        for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
            assert_string_equal(image_symbol(some, offsets[i], NULL) ?: "",
                                image_symbol(all, offsets[i], NULL) ?: "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_symbols_in_any_order_are_found),
        cmocka_unit_test(test_jit_map_as_runtimes_write_it),
        cmocka_unit_test(test_kallsyms),
        cmocka_unit_test(test_demangling),
        cmocka_unit_test(test_own_function_is_found),
        cmocka_unit_test(test_loading_some_symbols_answers_as_loading_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
