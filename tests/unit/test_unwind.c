/* Unwinds this very program from timer signals, beside the C library's own unwinder. */
#define UNWIND_WALKER

#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <regex.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "lib/unwind/cfi.h"
#include "tests/unit/unit.h"

#define SHOTS 60
#define DEPTH 128
#define STACK_BYTES 65536

struct shot {
    struct unwind_state state;
    void *expected[DEPTH];
    int n_expected;
    uint64_t sp, size;
    char stack[STACK_BYTES];
};

struct code {
    uint64_t bias;
    struct image *image;
    struct cfi *cfi;
};

extern void *__libc_stack_end;
static struct shot shots[SHOTS];
static volatile sig_atomic_t n_shots;
static struct code codes[32];
static size_t n_codes;

__attribute__((no_sanitize("address"))) static void shoot(int number, siginfo_t *info, void *context)
{
    if (n_shots == SHOTS)
        return;
    struct shot *shot = &shots[n_shots];
    const mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    shot->state =
        (struct unwind_state){.known = ~0U, .interrupted = true, .stack_start = (__u64)__libc_stack_end};
#if UNWIND_ARM64
    memcpy(shot->state.registers, saved->regs, sizeof saved->regs);
    shot->state.registers[UNWIND_SP] = saved->sp;
    shot->state.pc = saved->pc;
#else
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                                REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        shot->state.registers[i] = saved->gregs[order[i]];
    shot->state.pc = saved->gregs[REG_RIP];
#endif
    shot->sp = shot->state.registers[UNWIND_SP];
    shot->size = MIN(STACK_BYTES, shot->state.stack_start - shot->sp);
    for (uint64_t i = 0; i < shot->size; i++)
        shot->stack[i] = ((volatile char *)shot->sp)[i];
    shot->n_expected = backtrace(shot->expected, DEPTH);
    n_shots++;
}

UNWIND_INLINE bool unwind_read(void *process, __u64 address, __u64 *value)
{
    const struct shot *shot = process;
    if (address < shot->sp || address + sizeof *value > shot->sp + shot->size)
        return false;
    memcpy(value, shot->stack + (address - shot->sp), sizeof *value);
    return true;
}

static const struct code *find_code(uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < n_codes; i++)
        if (image_offset(codes[i].image, address - codes[i].bias, offset))
            return &codes[i];
    return NULL;
}

UNWIND_INLINE bool unwind_is_code(void *process, __u64 address)
{
    return find_code(address, &(uint64_t){0});
}

static int add_code(struct dl_phdr_info *info, size_t size, void *unused)
{
    AUTO(closep) int fd = open(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe", O_RDONLY);
    struct code *code = &codes[n_codes];
    code->bias = info->dlpi_addr;
    n_codes += fd >= 0 && image_open(fd, &code->image, NULL) == 0 && cfi_open(code->image, &code->cfi) == 0;
    return n_codes == ARRAY_SIZE(codes);
}

static enum unwind_result step(struct shot *shot)
{
    uint64_t offset = 0;
    const struct code *code = find_code(unwind_address(&shot->state), &offset);
    if (!code)
        return UNWIND_FAILED;
    struct unwind_table table = {0};
    while (offset % UNWIND_BLOCK >= table.end)
        cfi_table(code->cfi, offset - offset % UNWIND_BLOCK + table.end, &table);
    return unwind_step(&shot->state, unwind_find_rule(&table, offset % UNWIND_BLOCK), shot);
}

static int compare(const void *a, const void *b, void *pattern)
{
    char text[64];
    snprintf(text, sizeof text, "%g-%d", *(const int *)a / 7.0, *(const int *)b);
    return regexec(pattern, text, 0, NULL, 0) ? 1 : -1;
}

static void test_agrees_with_backtrace(void **state)
{
    /* The first call loads a library, which a signal handler must not. */
    backtrace(shots[0].expected, 1);
    regex_t pattern;
    assert_int_equal(regcomp(&pattern, "([0-9]+)[.].*\\1", REG_EXTENDED), 0);
    dl_iterate_phdr(add_code, NULL);
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = shoot, .sa_flags = SA_SIGINFO}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (uint64_t seed = 0; n_shots < SHOTS;) {
        int numbers[64];
        for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
            numbers[i] = (int)random_below(&seed, 1000);
        qsort_r(numbers, ARRAY_SIZE(numbers), sizeof *numbers, compare, &pattern);
    }
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    regfree(&pattern);

    int finished = 0;
    for (struct shot *shot = shots; shot < shots + SHOTS; shot++) {
        int at = 0;
        while (at < shot->n_expected && shot->expected[at] != (void *)shot->state.pc)
            at++;
        enum unwind_result result = UNWIND_MORE;
        for (; result == UNWIND_MORE && at < shot->n_expected; at++) {
            assert_ptr_equal(shot->state.pc, shot->expected[at]);
            result = step(shot);
        }
        finished += result == UNWIND_FINISHED && at == shot->n_expected;
    }
    /* backtrace() stops at code that has no rules. */
    assert_in_range(finished, SHOTS * 3 / 4, SHOTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_agrees_with_backtrace)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
