#include <iconv.h>
#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/cpulist.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/varlink/message.h"
#include "tests/unit/unit.h"

static void test_numbers_are_written_as_printf_writes_them(void **state)
{
    AUTO(buffer_release) struct buffer out = {0};
    for (uint64_t seed = 1, power = 1, i = 0; i < 5000; i++, power *= i % 2 ? 1 : 10) {
        uint64_t value = i < 40 ? power - i % 2 : random_next(&seed) >> random_below(&seed, 64);
        char expected[64];
        snprintf(expected, sizeof expected, "%" PRIu64 "%" PRIx64, value, value);
        out.size = 0;
        buffer_add_decimal(&out, value);
        buffer_add_hex(&out, value);
        assert_string_equal(buffer_string(&out), expected);
    }
}

static bool is_utf8(struct buffer *text)
{
    iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
    char wide[1024], *in = text->data, *out = wide;
    size_t left = text->size, room = sizeof wide;
    iconv(converter, &in, &left, &out, &room);
    iconv_close(converter);
    return left == 0;
}

static void test_any_bytes_become_text_and_come_back(void **state)
{
    static const char *const pieces[] = {"a",
                                         "f",
                                         "system.slice/",
                                         "0",
                                         "\"",
                                         "\\",
                                         "\n",
                                         "\x1b",
                                         "\xc2",
                                         "\x9b",
                                         "\xc3\xa9",
                                         "\xef\xbf\xbd",
                                         "\xed\xa0\x80",
                                         "\xff",
                                         "\xf4",
                                         "\x90",
                                         "\xe0\x80",
                                         "\xf0\x9f\x98\x80"};
    for (uint64_t seed = 1, round = 0; round < 3000; round++) {
        AUTO(buffer_release) struct buffer bytes = {0}, text = {0}, back = {0}, json = {0}, shown = {0};
        for (uint64_t n = 1 + random_below(&seed, 8); n > 0; n--)
            buffer_add_text(&bytes, pieces[random_below(&seed, ARRAY_SIZE(pieces))]);
        text_from_bytes(&text, bytes.data, bytes.size);
        assert_true(is_utf8(&text));
        text_to_bytes(&back, buffer_string(&text));
        assert_string_equal(buffer_string(&back), buffer_string(&bytes));

        text_add_json_bytes(&json, bytes.data, bytes.size);
        AUTO(json_object_putp) struct json_object *parsed = json_tokener_parse(buffer_string(&json));
        assert_string_equal(json_object_get_string(parsed), text.data);

        text_add_printable(&shown, bytes.data, bytes.size);
        assert_true(is_utf8(&shown));
        assert_null(strpbrk(buffer_string(&shown), "\n\x1b"));
        assert_null(strstr(shown.data, "\xc2\x9b"));
    }
}

static void test_quantities_are_read_as_people_type_them(void **state)
{
    static const struct {
        int (*parse)(const char *, uint64_t *, struct reason *);
        const char *text;
        int result;
        uint64_t value;
    } cases[] = {
        {units_parse_duration, " 2H 30min\r\n", 0, 9000 * NS_PER_S},
        {units_parse_duration, "1.5", 0, 1500 * NS_PER_MS},
        {units_parse_duration, "1m", 0, 60 * NS_PER_S},
        {units_parse_duration, "1M", 0, 2629800 * NS_PER_S},
        {units_parse_duration, "1.2.3", -EINVAL},
        {units_parse_duration, "", -EINVAL},
        {units_parse_duration, "999y", -ERANGE},
        {units_parse_size, "1.5 GiB", 0, 3 << 29},
        {units_parse_size, "64k", 0, 65536},
        {units_parse_size, "64 kg", -EINVAL},
        {units_parse_number, "010", 0, 10},
        {units_parse_number, "0x10", 0, 16},
        {units_parse_number, "-1", -EINVAL},
        {units_parse_number, "18446744073709551616", -ERANGE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint64_t value = 0;
        assert_int_equal(cases[i].parse(cases[i].text, &value, NULL), cases[i].result);
        assert_int_equal(value, cases[i].value);
    }
    assert_string_equal(units_count(999).text, "999");
    assert_string_equal(units_count(999999).text, "1.00M");
    assert_string_equal(units_duration(812000).text, "812 us");
    assert_string_equal(units_size(4 << 20).text, "4.00 MiB");
}

static void test_cpu_lists_may_have_holes(void **state)
{
    struct cpulist cpus;
    assert_int_equal(cpulist_parse("0,2-3, 8191", &cpus, NULL), 0);
    int sum = 0;
    CPULIST_FOREACH (cpu, &cpus)
        sum += cpu;
    assert_int_equal(sum, 2 + 3 + 8191);
    assert_int_equal(cpulist_count(&cpus), 4);
    assert_int_equal(cpulist_parse("3-2", &cpus, NULL), -EINVAL);
    assert_int_equal(cpulist_parse("8192", &cpus, NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_are_written_as_printf_writes_them),
        cmocka_unit_test(test_any_bytes_become_text_and_come_back),
        cmocka_unit_test(test_quantities_are_read_as_people_type_them),
        cmocka_unit_test(test_cpu_lists_may_have_holes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
