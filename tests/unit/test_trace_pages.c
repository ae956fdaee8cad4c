/* The reader of the CPUs' buffers, on files that hold pages in the kernel's format. */

#include <kbuffer.h>
#include <sys/stat.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/trace/page.h"
#include "lib/trace/pages.h"
#include "tests/unit/unit.h"

#define CPUS 3
#define PER_PAGE 20

DEFINE_CLEANUP(struct pages *, pages_close)

static struct pages *open_empty_buffers(int buffers[CPUS])
{
    struct cpulist cpus = {0};
    mkdir("per_cpu", 0700);
    for (int cpu = 0; cpu < CPUS; cpu++) {
        char path[64];
        snprintf(path, sizeof path, "per_cpu/cpu%d", cpu);
        mkdir(path, 0700);
        AUTO(closep) int folder = open(path, O_PATH), stats = openat(folder, "stats", O_CREAT, 0600);
        buffers[cpu] = openat(folder, "trace_pipe_raw", O_WRONLY | O_CREAT | O_TRUNC, 0600);
        cpulist_add(&cpus, cpu);
    }
    struct pages *pages = NULL;
    assert_int_equal(pages_open(AT_FDCWD, &cpus, &pages), 0);
    return pages;
}

/* Each record holds its own time, in one word. */
static void add_page(int buffer, uint32_t *time_ns, uint64_t *seed)
{
    AUTO(freep) uint64_t *page = calloc(1, (size_t)getpagesize());
    page[0] = *time_ns;
    page[1] = PER_PAGE * sizeof *page;
    for (size_t i = 0; i < PER_PAGE; i++) {
        uint64_t delta = random_below(seed, 50);
        *time_ns += delta;
        page[2 + i] = (uint64_t)*time_ns << 32 | delta << 5 | 1;
    }
    assert_int_equal(file_write_all(buffer, page, (size_t)getpagesize()), 0);
}

static size_t read_round(struct pages *pages, uint64_t now_ns, uint64_t *last_ns)
{
    assert_true(pages_begin_round(pages, now_ns) >= 0);
    size_t count = 0;
    struct record record;
    for (int result; (result = pages_next(pages, &record)) != 0; count++) {
        assert_int_equal(result, 1);
        assert_memory_equal(record.data, &(uint32_t){record.time_ns}, sizeof(uint32_t));
        assert_in_range(record.time_ns, *last_ns, now_ns);
        *last_ns = record.time_ns;
    }
    return count;
}

static void test_all_records_come_in_order_and_an_empty_read_is_not_the_end(void **state)
{
    for (uint64_t round = 0; round < 20; round++) {
        int buffers[CPUS];
        AUTO(pages_closep) struct pages *pages = open_empty_buffers(buffers);
        uint64_t seed = round, last_ns = 0;
        assert_int_equal(read_round(pages, 1, &last_ns), 0);
        for (int cpu = 0; cpu < CPUS; cpu++) {
            uint32_t time_ns = 1;
            for (int page = 0; page < 4; page++)
                add_page(buffers[cpu], &time_ns, &seed);
            close(buffers[cpu]);
        }
        size_t count = 0;
        for (uint64_t now_ns = 0; now_ns < 5000; now_ns += random_below(&seed, 500))
            count += read_round(pages, now_ns, &last_ns);
        assert_int_equal(count, CPUS * 4 * PER_PAGE);
    }
}

/* Returns the number of words. */
static size_t add_entry(uint32_t *words, uint64_t *seed)
{
    static const uint32_t types[] = {1, 7, 28, PAGE_LONG_RECORD, PAGE_PADDING, PAGE_LONG_DELTA, PAGE_TIME};
    uint32_t type = types[random_below(seed, ARRAY_SIZE(types))], more = 1 + (uint32_t)random_below(seed, 40);
    words[0] = (uint32_t)(1 + random_below(seed, 1 << 26)) << PAGE_TYPE_BITS | type;
    words[1] = more * sizeof *words;
    return type >= PAGE_LONG_DELTA ? 2 : 1 + (type == PAGE_LONG_RECORD || type == PAGE_PADDING ? more : type);
}

static void test_a_page_is_walked_as_libtraceevent_does(void **state)
{
    struct kbuffer *oracle = kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE);
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct {
            struct page_header header;
            uint32_t words[1020];
        } page = {{round}};
        size_t used = 0;
        while (used < 4 * round)
            used += add_entry(page.words + used, &seed);
        page.header.commit = used * sizeof *page.words | (round % 2 ? PAGE_FOLLOWS_LOSS : 0);

        struct page_cursor cursor;
        unsigned long long time_ns;
        kbuffer_load_subbuffer(oracle, &page);
        assert_int_equal(page_begin(&cursor, (char *)&page, sizeof page), round % 2);
        for (void *record = kbuffer_read_event(oracle, &time_ns); record;
             record = kbuffer_next_event(oracle, &time_ns)) {
            assert_ptr_equal(cursor.record, record);
            assert_int_equal(cursor.size, kbuffer_event_size(oracle));
            assert_int_equal(cursor.time_ns, time_ns);
            page_advance(&cursor);
        }
        assert_null(cursor.record);
    }
    kbuffer_free(oracle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_all_records_come_in_order_and_an_empty_read_is_not_the_end),
        cmocka_unit_test(test_a_page_is_walked_as_libtraceevent_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
