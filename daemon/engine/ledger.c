#include "daemon/engine/ledger.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/engine/slots.h"
#include "lib/base/clock.h"

#define MAGIC UINT64_C(0x6c64667265700a00)

/* A multiple of every page size, so that a seat's cells can be dropped whole. */
#define ALIGNMENT 65536

static size_t seat_bytes(const struct kernel_shape *shape)
{
    return roundup(shape->n_slots * sizeof(struct pmu_cells), ALIGNMENT);
}

static size_t cells_offset(const struct kernel_shape *shape, unsigned index)
{
    return roundup(sizeof(struct ledger), ALIGNMENT) + index * seat_bytes(shape);
}

static size_t ledger_bytes(const struct kernel_shape *shape)
{
    return cells_offset(shape, COUNTERS_MAX);
}

static int map(int fd, const struct kernel_shape *shape, struct ledger **ledger)
{
    void *address = mmap(NULL, ledger_bytes(shape), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (address == MAP_FAILED)
        return negative_errno();
    madvise(address, ledger_bytes(shape), MADV_NOHUGEPAGE);
    *ledger = address;
    return 0;
}

int ledger_create(const struct kernel_shape *shape, uint64_t root_id, int *fd, struct ledger **ledger)
{
    AUTO(closep) int made = memfd_create("perfd-ledger", MFD_CLOEXEC);
    if (made < 0 || ftruncate(made, (off_t)ledger_bytes(shape)) < 0)
        return negative_errno();
    int r = map(made, shape, ledger);
    if (r < 0)
        return r;
    (*ledger)->magic = MAGIC;
    (*ledger)->version = COUNTERS_VERSION;
    (*ledger)->shape = *shape;
    (*ledger)->root_id = root_id;
    (*ledger)->epoch = clock_ns(CLOCK_REALTIME);
    *fd = take_fd(&made);
    return 0;
}

int ledger_open(int fd, const struct kernel_shape *shape, uint64_t root_id, struct ledger **ledger)
{
    AUTO(freep) struct ledger *head = malloc(sizeof *head);
    if (!head)
        return -ENOMEM;
    if (pread(fd, head, sizeof *head, 0) != sizeof *head || head->magic != MAGIC ||
        head->version != COUNTERS_VERSION)
        return -EPROTO;
    if (memcmp(&head->shape, shape, sizeof *shape) != 0 || head->root_id != root_id)
        return -EXDEV;
    return map(fd, shape, ledger);
}

void ledger_close(struct ledger *ledger)
{
    if (ledger)
        munmap(ledger, ledger_bytes(&ledger->shape));
}

void *ledger_cells(struct ledger *ledger, unsigned index)
{
    return (char *)ledger + cells_offset(&ledger->shape, index);
}

static struct pmu_cells *pmu_cells(struct ledger *ledger, unsigned index, uint32_t slot)
{
    return (struct pmu_cells *)ledger_cells(ledger, index) + slot;
}

/* Returns how many cells the slot has in this seat. */
static unsigned slot_cells(struct ledger *ledger, unsigned index, uint32_t slot, struct cell **cells)
{
    const struct seat *seat = &ledger->seats[index];
    *cells = seat->source == SOURCE_PMU ? pmu_cells(ledger, index, slot)->parts
                                        : (struct cell *)ledger_cells(ledger, index) + slot;
    return seat_parts(seat);
}

/* Only a kill has to be survived, so it is enough that the compiler keeps the stores in order. */
static void store_in_order(uint32_t *place, uint32_t value)
{
    atomic_signal_fence(memory_order_seq_cst);
    *place = value;
    atomic_signal_fence(memory_order_seq_cst);
}

static void journal_write(struct ledger *ledger, const uint64_t *place, uint64_t value)
{
    ledger->writes[ledger->n_writes++] = (struct ledger_write){(uint64_t)(place - (uint64_t *)ledger), value};
}

static void clear_slot(struct ledger *ledger, const struct kernel *kernel, uint32_t slot)
{
    for (unsigned index = 0; index < COUNTERS_MAX; index++) {
        struct cell *cells;
        unsigned n_cells = ledger->seats[index].generation ? slot_cells(ledger, index, slot, &cells) : 0;
        if (n_cells > 0)
            memset(cells, 0, n_cells == PARTS ? sizeof(struct pmu_cells) : sizeof *cells);
    }
    slots_clear(kernel, slot);
}

/* Every step sets a value outright, so doing it twice does no harm. */
void ledger_recover(struct ledger *ledger, const struct kernel *kernel)
{
    uint32_t forgotten = ledger->committed ? ledger->forgotten_slot : 0;
    for (uint32_t i = 0; ledger->committed && i < ledger->n_writes; i++)
        ((uint64_t *)ledger)[ledger->writes[i].at] = ledger->writes[i].value;
    if (forgotten)
        clear_slot(ledger, kernel, forgotten);
    store_in_order(&ledger->committed, false);
    ledger->n_writes = ledger->forgotten_slot = 0;
    if (forgotten)
        slots_free(kernel, forgotten);
}

static void journal_commit(struct ledger *ledger, const struct kernel *kernel)
{
    store_in_order(&ledger->committed, true);
    ledger_recover(ledger, kernel);
}

static uint64_t raw_value(const struct kernel *kernel, const struct seat *seat, uint32_t slot, unsigned part)
{
    return KERNEL_READ(*kernel_column(kernel, slot, seat->columns[part]));
}

static struct reading raw_reading(const struct kernel *kernel, const struct seat *seat, uint32_t slot)
{
    return (struct reading){raw_value(kernel, seat, slot, PART_COUNT),
                            raw_value(kernel, seat, slot, PART_COVERED),
                            raw_value(kernel, seat, slot, PART_MISSED)};
}

void ledger_seat(struct ledger *ledger, const struct kernel *kernel, uint32_t n_slots, unsigned index,
                 const struct seat *seat)
{
    ledger->seats[index] = *seat;
    madvise(ledger_cells(ledger, index), seat_bytes(&ledger->shape), MADV_REMOVE);
    /* The columns may hold anything: the scheduler's always run, and others are used again. */
    for (uint32_t slot = 0; slot < n_slots; slot++) {
        struct cell *cells;
        unsigned n_cells = slot_cells(ledger, index, slot, &cells);
        for (unsigned part = 0; part < n_cells; part++)
            cells[part].offset = -raw_value(kernel, seat, slot, part);
        if (n_cells == PARTS)
            pmu_cells(ledger, index, slot)->scaled_until = (struct reading){
                -cells[PART_COUNT].offset, -cells[PART_COVERED].offset, -cells[PART_MISSED].offset};
    }
    atomic_signal_fence(memory_order_seq_cst);
    ledger->seats[index].generation = ++ledger->generations;
}

struct reading ledger_scale(struct ledger *ledger, const struct kernel *kernel, unsigned index, uint32_t slot)
{
    struct pmu_cells *cells = pmu_cells(ledger, index, slot);
    struct reading now = raw_reading(kernel, &ledger->seats[index], slot), until = cells->scaled_until;
    uint64_t added = scaling_advance(&until, &now);
    if (memcmp(&until, &cells->scaled_until, sizeof until) != 0) {
        journal_write(ledger, &cells->parts[PART_COUNT].offset, cells->parts[PART_COUNT].offset + added);
        journal_write(ledger, &cells->scaled_until.count, until.count);
        journal_write(ledger, &cells->scaled_until.covered_ns, until.covered_ns);
        journal_write(ledger, &cells->scaled_until.missed_ns, until.missed_ns);
        journal_commit(ledger, kernel);
    }
    return (struct reading){now.count + cells->parts[PART_COUNT].offset,
                            now.covered_ns + cells->parts[PART_COVERED].offset,
                            now.missed_ns + cells->parts[PART_MISSED].offset};
}

static void journal_add(struct ledger *ledger, const struct reading *sum, const struct reading *step,
                        uint64_t added)
{
    journal_write(ledger, &sum->count, sum->count + step->count + added);
    journal_write(ledger, &sum->covered_ns, sum->covered_ns + step->covered_ns);
    journal_write(ledger, &sum->missed_ns, sum->missed_ns + step->missed_ns);
}

void ledger_add_host(struct ledger *ledger, unsigned index, const struct reading *step, uint64_t added)
{
    journal_add(ledger, &ledger->seats[index].host, step, added);
    journal_add(ledger, &ledger->packages[ledger->package_bank][index].raw, step, 0);
    journal_commit(ledger, NULL);
}

void ledger_forget(struct ledger *ledger, const struct kernel *kernel, uint32_t slot, uint32_t parent)
{
    for (unsigned index = 0; index < COUNTERS_MAX; index++) {
        const struct seat *seat = &ledger->seats[index];
        if (!seat->generation)
            continue;
        struct cell *own, *heir;
        unsigned n_cells = slot_cells(ledger, index, slot, &own);
        slot_cells(ledger, index, parent, &heir);
        for (unsigned part = 0; part < n_cells; part++) {
            uint64_t total = raw_value(kernel, seat, slot, part) + own[part].offset + own[part].departed;
            journal_write(ledger, &heir[part].departed, heir[part].departed + total);
        }
    }
    ledger->forgotten_slot = slot;
    journal_commit(ledger, kernel);
}
