#include <ctype.h>

#include "lib/config/cadvisor.h"
#include "tests/unit/sample_config.h"
#include "tests/unit/unit.h"

static struct config *read_valid(const char *text)
{
    struct reason reason = {0};
    struct config *config = sample_read(text, strlen(text), &reason);
    assert_string_equal(reason.text, "");
    assert_non_null(config);
    return config;
}

static char *dump_of(const char *text)
{
    AUTO(config_freep) struct config *config = read_valid(text);
    struct buffer out = {0};
    config_dump(config, &out);
    return buffer_take(&out);
}

static void test_defaults(void **state)
{
    AUTO(config_freep) struct config *config = read_valid("");
    const struct sample *sample = config_get(config, &sample_section);
    assert_true(sample->on);
    assert_int_equal(sample->count, 7);
    assert_int_equal(sample->size, 0);
    assert_int_equal(sample->age, 3600 * NS_PER_S);
    assert_string_equal(sample->name, "first");
    assert_null(sample->events);
    assert_string_equal(sample->paths[1], "/b");
    assert_null(sample->paths[2]);
}

static void test_later_assignments(void **state)
{
    AUTO(config_freep)
    struct config *config =
        read_valid("[Sample]\nOn=off\nCount=1\nCount=\nSize=1K\nSize=1.5M\nName=\nEvents=gone\nEvents=\n"
                   "Events={a, b}\nEvents=cpu/x=1,y=2/\nPaths=/c, \"/d e\"\nPaths=/f\\x2dg#h # a comment\n");
    const struct sample *sample = config_get(config, &sample_section);
    assert_false(sample->on);
    assert_int_equal(sample->count, 7);
    assert_int_equal(sample->size, 3 << 19);
    assert_null(sample->name);
    assert_string_equal(sample->events, "{a, b},cpu/x=1,y=2/");
    assert_string_equal(sample->paths[0], "/c");
    assert_string_equal(sample->paths[1], "/d e");
    assert_string_equal(sample->paths[2], "/f\\x2dg#h");
    assert_null(sample->paths[3]);
}

static void test_mistakes_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"Count=1", "file:1: Count belongs under [Sample]"},
        {"\r\n[Other]\r\n\r\nCount=1", "file:4: Count belongs under [Sample]"},
        {"[Smaple]\nCount=1", "file:2: there is no section [Smaple]; there are [Sample] [Other]"},
        {"[Sample]\nCuont=1",
         "file:2: [Sample] has no key \"Cuont\"; it has On, Count, Size, MaxAge, Name, Events, Paths"},
        {"[Sample]\nCount\nOn=maybe", "file:2: expected [Section] or Key=Value"},
        {"[Sample\n", "file:1: expected [Section] or Key=Value"},
        {"[Sample]\nOn=maybe", "file:2: On: \"maybe\" is neither yes nor no"},
        {"[Sample]\nCount=-1", "file:2: Count: \"-1\" is not a whole number"},
        {"[Sample]\nCount=1001", "file:2: Count: 1001 is above the maximum of 1000"},
        {"[Sample]\nMaxAge=5ms", "file:2: MaxAge: 5ms is below the minimum of 1s"},
        {"[Sample]\nPaths=\"/a", "file:2: Paths: a quotation mark is not closed"},
        {"[Sample]\nName='a #b'", "file:2: Name: a quotation mark is not closed"},
        {"[Sample]\nName=\"a\" b", "file:2: Name: text follows the closing quotation mark"},
    };
    struct reason reason;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_null(sample_read(cases[i][0], strlen(cases[i][0]), &reason));
        assert_string_equal(reason.text, cases[i][1]);
    }
    assert_null(sample_read("\xff\xfe[\0S\0", 6, &reason));
    assert_non_null(strstr(reason.text, "UTF-16"));
}

static void test_long_lines(void **state)
{
    AUTO(buffer_release) struct buffer text = {0};
    buffer_printf(&text, "[Sample]\nName=%065531d", 0);
    AUTO(config_freep) struct config *config = read_valid(buffer_string(&text));
    const struct sample *sample = config_get(config, &sample_section);
    assert_int_equal(strlen(sample->name), 65531);

    buffer_add_char(&text, '0');
    struct reason reason;
    assert_null(sample_read(buffer_string(&text), text.size, &reason));
    assert_string_equal(reason.text, "file:2: the line is over 65536 bytes long");
}

static void test_quotes_change_nothing(void **state)
{
    AUTO(freep) char *bare = dump_of("[Sample]\nOn=no\nCount=12\nSize=\nName=a b\nPaths=/x /y");
    AUTO(freep)
    char *quoted = dump_of("[Sample]\nOn='no'\nCount=\"12\"\nSize=''\nName='a b'\nPaths='/x',\"/y\"");
    assert_string_equal(quoted, bare);
}

/* In the pattern, ~ is where spaces may stray, and capitals may be in either case. */
static void test_the_way_of_typing_changes_nothing(void **state)
{
    static const char pattern[] = "~[~SAMPLE~]~\n~ON~=~NO~\n~COUNT~=~12~\n~SIZE~=~3~M~\n~MAXAGE~=~2~H~\n"
                                  "~NAME~=~a b~\n~PATHS~=~/x ~/y~\n~# note\n~EVENTS~=~c,d~\n";
    static const char *const spaces[] = {"", " ", "\t", "   "}, *const ends[] = {"\n", "\r\n", "\r", "\n \n"};
    AUTO(freep)
    char *clean = dump_of("[Sample]\nOn=no\nCount=12\nSize=3M\nMaxAge=2h\nName=a b\nPaths=/x /y\nEvents=c,d");
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        AUTO(buffer_release) struct buffer text = {0};
        buffer_add_text(&text, round % 2 ? "\xef\xbb\xbf" : "");
        for (const char *at = pattern; *at; at++)
            if (*at == '~' || *at == '\n')
                buffer_add_text(&text, (*at == '~' ? spaces : ends)[random_below(&seed, 4)]);
            else
                buffer_add_char(&text, (char)(random_below(&seed, 2) ? tolower(*at) : *at));
        AUTO(freep) char *messy = dump_of(buffer_string(&text));
        assert_string_equal(messy, clean);
    }
    AUTO(freep) char *again = dump_of(clean);
    assert_string_equal(again, clean);
    assert_non_null(strstr(clean, "# A time span.\nMaxAge=2h\n"));
}

static void test_cadvisor(void **state)
{
    static const char *const cases[][2] = {
        {"\xef\xbb\xbf{\"Core\": {\"Events\": [\"a\", [\"b\", \"c\"]]}}\r\n", "a,{b,c}"},
        {"{\"core\": {\"events\": [[\"a\", \"mine\"]], \"custom_events\": [{\"name\": \"unused\"},"
         "{\"name\": \"mine\", \"type\": 4, \"config\": [\"0xc0\", \"17\"]}]}}",
         "{a,4:0xc0/config1=0x11,name='mine'/}"},
        {"{\"uncore\": {\"events\": [\"imc/reads\", \"imc/own\"],"
         "\"custom_events\": [{\"name\": \"imc/own\", \"config\": [\"0x304\"]}]}}",
         "imc/reads/,imc/config=0x304,name='imc/own'/"},
        {"{\n\"core\": {\n\"events\": [a]}}", "file:3: not JSON: unexpected character"},
        {"{\"core\": ", "file:1: not JSON: it ends too soon"},
        {"[]", "file has no \"events\" under \"core\" or \"uncore\""},
        {"{\"core\": [\"a\"]}", "file: \"core\" must be an object with a list of \"events\""},
        {"{\"core\": {\"events\": [[[\"a\"]]]}}", "file: [\"a\"] is not an event's name"},
        {"{\"core\": {\"events\": [\"a\"], \"custom_events\": [{\"name\": \"a\", \"config\": [\"c0\"]}]}}",
         "file: the custom event \"a\": \"c0\" is not a whole number"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(freep) char *events = NULL;
        struct reason reason;
        int r = cadvisor_parse_events("file", cases[i][0], strlen(cases[i][0]), &events, &reason);
        assert_string_equal(r < 0 ? reason.text : events, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults),
        cmocka_unit_test(test_later_assignments),
        cmocka_unit_test(test_mistakes_name_their_line),
        cmocka_unit_test(test_long_lines),
        cmocka_unit_test(test_quotes_change_nothing),
        cmocka_unit_test(test_the_way_of_typing_changes_nothing),
        cmocka_unit_test(test_cadvisor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
