/* Steps a process through the ledger's changes, and recovers from what a kill at each instruction would
 * leave. */

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "daemon/engine/ledger.h"
#include "tests/unit/unit.h"

#define SLOTS 4
#define CHILD 2
#define PLAIN_SEAT 0
#define PMU_SEAT 1

struct world {
    struct kernel kernel;
    struct ledger *ledger;
};

static void *shared_memory(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void world_init(struct world *world)
{
    struct kernel_shape shape = {.n_cpus = 1, .n_slots = SLOTS};
    kernel_init(&world->kernel, &shape, NULL);
    world->kernel.n_mapped_slots = SLOTS;
    world->kernel.n_mapped_blocks = 1;
    world->kernel.slots = shared_memory(SLOTS * sizeof(struct slot_info));
    world->kernel.blocks[0] = shared_memory(SLOTS * sizeof(struct block));
    AUTO(closep) int fd = -1;
    assert_int_equal(ledger_create(&shape, 1, &fd, &world->ledger), 0);
    ledger_seat(world->ledger, &world->kernel, SLOTS, PLAIN_SEAT, &(struct seat){.source = SOURCE_NATIVE});
    ledger_seat(world->ledger, &world->kernel, SLOTS, PMU_SEAT,
                &(struct seat){.source = SOURCE_PMU, .columns = {5, 6, 7}});
}

static void world_copy(struct world *to, const struct world *from)
{
    memcpy(to->kernel.slots, from->kernel.slots, SLOTS * sizeof(struct slot_info));
    memcpy(to->kernel.blocks[0], from->kernel.blocks[0], SLOTS * sizeof(struct block));
    memcpy(to->ledger, from->ledger, sizeof *to->ledger);
    for (unsigned seat = PLAIN_SEAT; seat <= PMU_SEAT; seat++)
        memcpy(ledger_cells(to->ledger, seat), ledger_cells(from->ledger, seat),
               SLOTS * sizeof(struct pmu_cells));
}

static void assert_totals(struct world *world)
{
    const struct cell *plain = ledger_cells(world->ledger, PLAIN_SEAT);
    const struct pmu_cells *pmu = ledger_cells(world->ledger, PMU_SEAT);
    uint64_t plain_total = 0, pmu_total = 0;
    for (uint32_t slot = SLOT_ROOT; slot <= CHILD; slot++) {
        if (!world->kernel.slots[slot].id)
            continue;
        plain_total += *kernel_column(&world->kernel, slot, 0) + plain[slot].offset + plain[slot].departed;
        pmu_total += ledger_scale(world->ledger, &world->kernel, PMU_SEAT, slot).count;
        pmu_total += pmu[slot].parts[PART_COUNT].departed;
    }
    assert_int_equal(plain_total, 1000 + 234);
    assert_int_equal(pmu_total, 10 + 3 * 100);
}

static void test_a_kill_at_any_instruction_loses_and_doubles_nothing(void **state)
{
    struct world live, left;
    world_init(&live);
    world_init(&left);
    live.kernel.slots[SLOT_ROOT].id = 1;
    live.kernel.slots[CHILD].id = 2;
    live.kernel.blocks[0][SLOT_ROOT] = (struct block){{1000, [5] = 10, 50, 0}};
    live.kernel.blocks[0][CHILD] = (struct block){{234, [5] = 100, 50, 100}};

    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        raise(SIGSTOP);
        ledger_scale(live.ledger, &live.kernel, PMU_SEAT, CHILD);
        ledger_forget(live.ledger, &live.kernel, CHILD, SLOT_ROOT);
        kill(getpid(), SIGKILL);
    }
    int status, half_done = 0;
    while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status)) {
        world_copy(&left, &live);
        half_done += left.ledger->committed;
        ledger_recover(left.ledger, &left.kernel);
        assert_totals(&left);
        assert_int_equal(ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL), 0);
    }
    assert_true(half_done > 10);
    assert_int_equal(live.kernel.slots[CHILD].id, 0);
    assert_totals(&live);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_kill_at_any_instruction_loses_and_doubles_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
