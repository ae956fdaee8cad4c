#include "lib/stacks/pprof.h"
#include "lib/stacks/render.h"
#include "tests/unit/unit.h"

static const struct stacks_info cpu = {"cpu", "nanoseconds", 1000, 5, 6, "a title"};

static void assert_rendered(enum render_format format, const struct stacks *stacks, const struct stacks *base,
                            const char *expected)
{
    AUTO(buffer_release) struct buffer out = {0};
    assert_int_equal(render(format, stacks, base, &out, NULL), 0);
    assert_string_equal(buffer_string(&out), expected);
}

static void assert_alike(const struct stacks *one, const struct stacks *other)
{
    assert_int_equal(stacks_total(one), stacks_total(other));
    assert_int_equal(stacks_unfinished(one), stacks_unfinished(other));
    for (enum render_format format = RENDER_SUMMARY; format <= RENDER_FOLDED; format++) {
        AUTO(buffer_release) struct buffer expected = {0};
        assert_int_equal(render(format, one, NULL, &expected, NULL), 0);
        assert_rendered(format, other, NULL, buffer_string(&expected));
    }
}

/* Each letter is a frame. */
static void add(struct stacks *stacks, const char *letters, uint64_t weight)
{
    int stack = STACKS_ROOT;
    for (; *letters; letters++)
        stack = stacks_push(stacks, stack, stacks_frame(stacks, &(struct frame){(char[]){*letters, '\0'}}));
    assert_int_equal(stacks_add(stacks, stack, STACKS_NO_LABELS, weight), 0);
}

static struct stacks *random_profile(uint64_t *seed)
{
    struct stacks_info info = cpu;
    info.period *= random_below(seed, 2);
    struct stacks *stacks = stacks_new(&info);
    for (size_t i = random_below(seed, 300); i > 0; i--) {
        int stack = random_below(seed, 9) ? STACKS_ROOT : stacks_push(stacks, STACKS_ROOT, STACKS_UNFINISHED);
        for (size_t depth = random_below(seed, 6); depth > 0; depth--) {
            char name[] = {(char)(1 + random_below(seed, 8) * 36), (char)(random_below(seed, 3) * 0x60),
                           '\0'};
            struct frame frame = {name, name[1] ? "/lib/\xff" : NULL, (unsigned char)name[0] % 4};
            stack = stacks_push(stacks, stack, stacks_frame(stacks, &frame));
        }
        struct label labels[] = {{"cgroup", random_below(seed, 2) ? "/a" : "/b\xfe"}, {"pod", NULL}};
        assert_int_equal(stacks_add(stacks, stack, stacks_labels(stacks, labels, 2), random_below(seed, 99)),
                         0);
    }
    return stacks;
}

static bool in_cgroup(const struct label *labels, size_t count, void *cgroup)
{
    assert_int_equal(count, 1);
    return strcmp(labels[0].value, cgroup) == 0;
}

static void pprof_and_merging_lose_nothing(void **state)
{
    for (uint64_t round = 0, seed = 1; round < 40; round++) {
        AUTO(stacks_freep) struct stacks *stacks = random_profile(&seed), *copy = NULL;
        AUTO(buffer_release) struct buffer packed = {0};
        assert_int_equal(pprof_write(stacks, NULL, &packed), 0);
        assert_int_equal(pprof_read(packed.data, packed.size, &copy, NULL), 0);
        assert_memory_equal(stacks_info(copy), stacks_info(stacks), sizeof cpu);
        assert_alike(stacks, copy);

        AUTO(stacks_freep) struct stacks *joined = stacks_new(stacks_info(stacks));
        assert_int_equal(stacks_merge(joined, copy, in_cgroup, (char[]){"/a"}), 0);
        assert_int_equal(stacks_merge(joined, copy, in_cgroup, (char[]){"/b\xfe"}), 0);
        assert_alike(stacks, joined);

        struct stacks *none = NULL;
        assert_int_equal(pprof_read(packed.data, random_below(&seed, packed.size), &none, NULL), -EBADMSG);
    }
}

static size_t add_unit(const struct label *labels, size_t count, struct label *extra, void *context)
{
    *extra = (struct label){"unit", labels[0].value + 1};
    return 1;
}

static bool in_unit_a(const struct label *labels, size_t count, void *context)
{
    return count == 2 && strcmp(labels[1].key, "unit") == 0 && strcmp(labels[1].value, "a") == 0;
}

static void labels_can_be_added_later(void **state)
{
    AUTO(stacks_freep) struct stacks *stacks = random_profile(&(uint64_t){7});
    AUTO(stacks_freep) struct stacks *by_cgroup = stacks_new(&cpu), *by_unit = stacks_new(&cpu);
    assert_int_equal(stacks_merge(by_cgroup, stacks, in_cgroup, (char[]){"/a"}), 0);
    assert_int_equal(stacks_extend_labels(stacks, add_unit, NULL), 0);
    assert_int_equal(stacks_merge(by_unit, stacks, in_unit_a, NULL), 0);
    assert_true(stacks_total(by_unit) > 0);
    assert_alike(by_cgroup, by_unit);
}

static void recursion_counts_once(void **state)
{
    AUTO(stacks_freep) struct stacks *stacks = stacks_new(&(struct stacks_info){"loads", "count"});
    add(stacks, "mfgf", 5);
    add(stacks, "mf", 1);
    add(stacks, "mg", 4);
    assert_rendered(RENDER_SUMMARY, stacks, NULL,
                    "10 loads; 0.0% of stacks unfinished\n\n"
                    "   SELF   TOTAL  BINARY  FUNCTION\n"
                    "  60.0%   60.0%          f\n"
                    "  40.0%   90.0%          g\n"
                    "   0.0%  100.0%          m\n");
}

static void differences_allow_for_rates_and_refuse_other_events(void **state)
{
    AUTO(stacks_freep) struct stacks *after = stacks_new(&cpu), *before = stacks_new(&cpu);
    add(after, "ab", 7);
    add(before, "ab", 1);
    add(before, "ac", 2);
    stacks_info(before)->period *= 5;
    assert_rendered(RENDER_FOLDED, after, before, "a;b 5 7\na;c 10 0\n");

    strcpy(stacks_info(before)->type, "off-cpu");
    assert_int_equal(render(RENDER_FOLDED, after, before, &(struct buffer){0}, NULL), -EINVAL);
}

static void limits_hold(void **state)
{
    AUTO(stacks_freep) struct stacks *stacks = stacks_new(&cpu);
    char letters[2 * STACKS_DEPTH_MAX] = "";
    memset(letters, 'r', sizeof letters - 2);
    letters[sizeof letters - 2] = 'z';
    add(stacks, letters, INT64_MAX);
    assert_int_equal(stacks_add(stacks, STACKS_ROOT, STACKS_NO_LABELS, 1), -EOVERFLOW);

    AUTO(buffer_release) struct buffer out = {0};
    assert_int_equal(render(RENDER_FOLDED, stacks, NULL, &out, NULL), 0);
    assert_string_equal(out.data + 2 * STACKS_DEPTH_MAX - 4, "r;z 9223372036854775807\n");
    assert_int_equal(pprof_write(stacks, NULL, &out), -EOVERFLOW);
}

static void formats_follow_file_names(void **state)
{
    assert_int_equal(render_format_of_path("a/B.HTML", RENDER_SUMMARY), RENDER_HTML);
    assert_int_equal(render_format_of_path("cpu.pb.gz", RENDER_SUMMARY), RENDER_PPROF);
    assert_int_equal(render_format_of_path("x.folded", RENDER_SUMMARY), RENDER_FOLDED);
    assert_int_equal(render_format_of_path("x.html/out", RENDER_FOLDED), RENDER_FOLDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pprof_and_merging_lose_nothing),
        cmocka_unit_test(labels_can_be_added_later),
        cmocka_unit_test(recursion_counts_once),
        cmocka_unit_test(differences_allow_for_rates_and_refuse_other_events),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(formats_follow_file_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
