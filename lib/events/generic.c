#include "lib/events/generic.h"

#include <string.h>

#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id

static const struct generic_event fixed[] = {
    {"cpu-time", NULL, SOFTWARE(DUMMY), "Run time by the scheduler's clock, as in cpu.stat", "ns",
     EVSPEC_CPU_TIME},
    {"runqueue-wait", NULL, SOFTWARE(DUMMY), "Time spent runnable, waiting for a CPU", "ns",
     EVSPEC_WAIT_TIME},
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "Time on a CPU, with interrupts and stolen time", "ns"},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK), "Time on a CPU, by the task's clock", "ns"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "Switches from one task to another"},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES), "Switches to a task of another cgroup"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "Moves of a task to another CPU"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), "Page faults of all kinds"},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "Page faults served from memory"},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that waited for I/O"},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses that the kernel fixed up"},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated"},
    {"bpf-output", NULL, SOFTWARE(BPF_OUTPUT), "Records written by BPF programs"},
    {"dummy", NULL, SOFTWARE(DUMMY), "Counts nothing"},
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "Core clock cycles"},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), "Instructions retired"},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES), "Cache accesses, usually at the last level"},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), "Cache misses, usually at the last level"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired"},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), "Branches mispredicted"},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), "Bus clock cycles"},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "Cycles at the nominal frequency"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "Cycles stalled on fetching and decoding"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "Cycles stalled on execution or memory"},
};

/* A cache event is CACHE[-OPERATION][-RESULT]. Each table is indexed by the kernel's number. */
#define SPELLINGS 6
typedef const char *const spellings[SPELLINGS];

static spellings caches[] = {
    {"L1-dcache", "l1-d", "l1d", "L1-data"},
    {"L1-icache", "l1-i", "l1i", "L1-instruction"},
    {"LLC", "L2"},
    {"dTLB", "d-tlb", "Data-TLB"},
    {"iTLB", "i-tlb", "Instruction-TLB"},
    {"branch", "branches", "bpu", "btb", "bpc"},
    {"node"},
};
static spellings operations[] = {
    {"loads", "load", "read"},
    {"stores", "store", "write"},
    {"prefetches", "prefetch", "speculative-read", "speculative-load"},
};
static spellings results[] = {{"refs", "reference", "ops", "access"}, {"misses", "miss"}};

static bool cache_event(int cache, int operation, int result, struct generic_event *event)
{
    bool read_only = cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU;
    if ((read_only && operation != PERF_COUNT_HW_CACHE_OP_READ) ||
        (cache == PERF_COUNT_HW_CACHE_L1I && operation == PERF_COUNT_HW_CACHE_OP_WRITE))
        return false;
    *event = (struct generic_event){.type = PERF_TYPE_HW_CACHE,
                                    .config = (uint64_t)(cache | operation << 8 | result << 16),
                                    .description = ""};
    return true;
}

/* Moves past the word that starts the text, and its dash. Returns its row, or -1. */
static int take_word(const char **text, spellings *table, size_t rows)
{
    for (size_t row = 0; row < rows; row++)
        for (const char *const *word = table[row]; *word; word++) {
            size_t size = strlen(*word);
            if (strncasecmp(*text, *word, size) != 0)
                continue;
            const char *rest = *text + size;
            if (!*rest || (*rest == '-' && rest[1])) {
                *text = rest + (*rest == '-');
                return (int)row;
            }
        }
    return -1;
}

static bool find_cache(const char *name, struct generic_event *event)
{
    int cache = take_word(&name, caches, ARRAY_SIZE(caches));
    int operation = take_word(&name, operations, ARRAY_SIZE(operations));
    int result = take_word(&name, results, ARRAY_SIZE(results));
    if (operation < 0)
        operation = take_word(&name, operations, ARRAY_SIZE(operations));
    return cache >= 0 && !*name && cache_event(cache, MAX(operation, 0), MAX(result, 0), event);
}

static bool find_raw(const char *name, struct generic_event *event)
{
    if (name[0] != 'r')
        return false;
    const char *digits = name + (strncmp(name, "r0x", 3) == 0 ? 3 : 1);
    size_t size = strspn(digits, "0123456789abcdefABCDEF");
    if (size == 0 || size > 16 || digits[size])
        return false;
    *event = (struct generic_event){.type = PERF_TYPE_RAW, .config = strtoull(digits, NULL, 16)};
    return true;
}

bool generic_find(const char *name, struct generic_event *event)
{
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++) {
        bool by_alias = fixed[i].alias && strcasecmp(name, fixed[i].alias) == 0;
        if (!by_alias && strcasecmp(name, fixed[i].name) != 0)
            continue;
        *event = fixed[i];
        if (by_alias)
            snprintf(event->name, sizeof event->name, "%s", fixed[i].alias);
        return true;
    }
    return find_cache(name, event) || find_raw(name, event);
}

bool generic_next(size_t *position, struct generic_event *event)
{
    if (*position < ARRAY_SIZE(fixed)) {
        *event = fixed[(*position)++];
        return true;
    }
    for (;;) {
        size_t index = (*position)++ - ARRAY_SIZE(fixed);
        size_t result = index % ARRAY_SIZE(results);
        size_t operation = index / ARRAY_SIZE(results) % ARRAY_SIZE(operations);
        size_t cache = index / ARRAY_SIZE(results) / ARRAY_SIZE(operations);
        if (cache >= ARRAY_SIZE(caches))
            return false;
        if (!cache_event((int)cache, (int)operation, (int)result, event))
            continue;
        snprintf(event->name, sizeof event->name, "%s-%s%s", caches[cache][0], operations[operation][result],
                 result ? "-misses" : "");
        return true;
    }
}
