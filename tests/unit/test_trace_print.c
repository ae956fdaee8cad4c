/* Records and system calls as lines. */

#include <sys/syscall.h>

#include "lib/syscalls/print.h"
#include "lib/trace/graph.h"
#include "lib/trace/printer.h"
#include "tests/unit/trace_formats.h"
#include "tests/unit/unit.h"

/* Above the kernel's highest number, so that procfs has no name for it. */
#define TID 5000000

static struct layouts layouts;
static struct symtab symbols;
static size_t allocations;

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_reallocarray(void *old, size_t count, size_t size);
void *__wrap_reallocarray(void *old, size_t count, size_t size);

void *__wrap_malloc(size_t size)
{
    allocations++;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    allocations++;
    return __real_calloc(count, size);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
    allocations++;
    return __real_reallocarray(old, count, size);
}

DEFINE_CLEANUP(struct printer *, printer_free)

static struct printer *printer_with(struct printer_options options)
{
    options.layouts = &layouts;
    options.symbols = &symbols;
    struct printer *printer = NULL;
    assert_int_equal(printer_new(&options, &printer), 0);
    return printer;
}

static void add_call(struct printer *printer, uint16_t type, uint64_t address, uint64_t second,
                     uint64_t duration_ns, struct buffer *out)
{
    struct {
        struct record_header header;
        uint64_t words[4];
    } data = {{type, .tid = TID}, {address, second, 100, 100 + duration_ns}};
    printer_add(printer, &(struct record){(char *)&data, sizeof data, 1500000000, 0, 2}, NULL, out);
}

static void add_mixed(struct printer *printer, struct buffer *out)
{
    struct {
        struct record_header header;
        int16_t small;
        uint8_t pair[2];
        int32_t state;
        uint64_t where;
        uint16_t path_at[2], words_at[2];
        uint32_t words[2];
        char path[8];
    } data = {
        {TYPE_MIXED, .tid = TID}, -3, {1, 255}, 2, ADDRESS_INNER + 16, {40, 8}, {0, 8}, {7, 8}, "/\"\n"};
    printer_add(printer, &(struct record){(char *)&data, sizeof data, 1500000000, 0, 2}, NULL, out);
}

static void test_a_tracepoint_has_all_its_fields(void **state)
{
    AUTO(printer_freep) struct printer *text = printer_with((struct printer_options){0});
    AUTO(printer_freep) struct printer *json = printer_with((struct printer_options){.json = true});
    AUTO(buffer_release) struct buffer out = {0};
    add_mixed(text, &out);
    add_mixed(json, &out);
    assert_string_equal(
        buffer_string(&out),
        "           <...>-5000000 [002]     1.500000: test:mixed: small=-3 pair=[1,255] state=SHUT "
        "where=inner+0x10 path=/\"\\x0a words=[7,8]\n"
        "{\"timeNs\":1500000000,\"cpu\":2,\"tid\":5000000,\"comm\":\"<...>\",\"type\":\"tracepoint\","
        "\"name\":\"test:mixed\",\"fields\":{\"small\":-3,\"pair\":[1,255],\"state\":\"SHUT\","
        "\"where\":\"inner+0x10\",\"path\":\"/\\\"\\u000a\",\"words\":[7,8]}}\n");
}

static void test_a_threshold_shows_the_ends_of_slow_calls(void **state)
{
    AUTO(printer_freep)
    struct printer *printer = printer_with((struct printer_options){.threshold_ns = 2000});
    AUTO(buffer_release) struct buffer out = {0};
    add_call(printer, TYPE_ENTRY, ADDRESS_OUTER, 0, 0, &out);
    add_call(printer, TYPE_ENTRY, ADDRESS_INNER, 1, 0, &out);
    add_call(printer, TYPE_EXIT, ADDRESS_INNER, 1, 1999, &out);
    add_call(printer, TYPE_EXIT, ADDRESS_OUTER, 0, 2000, &out);
    assert_string_equal(buffer_string(&out),
                        "           <...>-5000000 [002]     1.500000:      2.000 us |  } /* outer */\n");
}

static void test_calls_on_the_last_level_are_leaves(void **state)
{
    AUTO(printer_freep) struct printer *printer = printer_with((struct printer_options){.max_depth = 1});
    AUTO(buffer_release) struct buffer out = {0};
    add_call(printer, TYPE_ENTRY, ADDRESS_OUTER, 0, 0, &out);
    add_call(printer, TYPE_ENTRY, ADDRESS_INNER, 1, 0, &out);
    add_call(printer, TYPE_EXIT, ADDRESS_INNER, 1, 5, &out);
    add_call(printer, TYPE_EXIT, ADDRESS_OUTER, 0, 42, &out);
    assert_string_equal(buffer_string(&out),
                        "           <...>-5000000 [002]     1.500000:      0.042 us |  outer();\n");
}

static void test_a_duration_lies_within_its_bucket(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct latency latency = {.unit_ns = round % 2 ? 1 : 1000};
        uint64_t ns = random_next(&seed) >> (2 + random_below(&seed, 62)), from_ns = 0,
                 to_ns = latency.unit_ns;
        latency_add(&latency, ns);
        for (size_t i = 0; !latency.buckets[i]; i++, to_ns *= 2)
            from_ns = to_ns;
        assert_in_range(ns, from_ns, to_ns - 1);
    }
}

/* The depth of the innermost call, judged from the whole stack. */
static int depth_by_stack(const struct graph_filter *filter, const unsigned *marks, int top)
{
    int root = filter->has_roots ? -1 : 0;
    for (int i = top; i >= 0; i--) {
        if (marks[i] & GRAPH_MUTED)
            return -1;
        root = marks[i] & GRAPH_ROOT ? i : root;
    }
    return root < 0 || (filter->max_depth && top - root >= filter->max_depth) ? -1 : top - root;
}

static void test_graph_filters_agree_with_the_whole_stack(void **state)
{
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t seed = round;
        struct graph_filter filter = {round % 2, (int)(round % 5)};
        struct graph_position position = {0};
        unsigned marks[16];
        for (int step = 0, top = -1; step < 1000; step++) {
            if (top < 0 || (top < 15 && random_below(&seed, 2))) {
                marks[++top] = (filter.has_roots && !random_below(&seed, 4) ? GRAPH_ROOT : 0) |
                               (!random_below(&seed, 9) ? GRAPH_MUTED : 0);
                assert_int_equal(graph_enter(&filter, &position, top, marks[top]),
                                 depth_by_stack(&filter, marks, top));
            } else {
                assert_int_equal(graph_exit(&filter, &position, top), depth_by_stack(&filter, marks, top));
                top--;
            }
        }
    }
}

static void test_nothing_is_allocated_for_a_line(void **state)
{
    struct syscall call;
    syscall_describe(SYS_openat, false, &call);
    struct syscall_event event = {&call, .result = -ENOENT, .strings = {{"/\xff\n", 4}}, .comm = "cat"};
    for (int json = 0; json < 2; json++) {
        size_t at_start = allocations, warm = 0;
        AUTO(printer_freep) struct printer *printer = printer_with((struct printer_options){.json = json});
        AUTO(buffer_release) struct buffer out = {0};
        buffer_reserve(&out, 4096);
        for (uint64_t round = 0; round < 1000; round++, out.size = 0) {
            add_call(printer, TYPE_FUNCTION, ADDRESS_INNER + round, ADDRESS_OUTER, 0, &out);
            add_call(printer, TYPE_ENTRY, ADDRESS_INNER, round % 9, 0, &out);
            add_call(printer, TYPE_EXIT, ADDRESS_INNER, round % 9, round, &out);
            add_mixed(printer, &out);
            syscall_print_text(&out, &event, 0);
            syscall_print_json(&out, &event);
            warm = warm ?: allocations;
        }
        assert_true(warm > at_start);
        assert_int_equal(allocations, warm);
    }
}

static int set_up(void **state)
{
    return samples_load(&layouts, &symbols);
}

static int tear_down(void **state)
{
    layouts_release(&layouts);
    symtab_release(&symbols);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_tracepoint_has_all_its_fields),
        cmocka_unit_test(test_a_threshold_shows_the_ends_of_slow_calls),
        cmocka_unit_test(test_calls_on_the_last_level_are_leaves),
        cmocka_unit_test(test_a_duration_lies_within_its_bucket),
        cmocka_unit_test(test_graph_filters_agree_with_the_whole_stack),
        cmocka_unit_test(test_nothing_is_allocated_for_a_line),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
