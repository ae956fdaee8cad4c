#include "lib/trace/pages.h"

#include <fcntl.h>
#include <string.h>

#include "lib/base/basics.h"
#include "lib/trace/page.h"

struct cpu {
    int number, fd, stats_fd;
    char *page;
    struct page_cursor head; /* at its earliest record, if it has one */
    bool follows_loss;
    uint64_t lost;
};

struct pages {
    size_t page_size;
    uint64_t horizon_ns;
    struct cpu *current;
    uint64_t current_until_ns; /* up to when no other CPU has a record */
    bool taken;                /* the head of `current` has been handed out */
    int error;
    size_t n_cpus;
    struct cpu cpus[];
};

static int open_cpu(struct cpu *cpu, int folder, size_t page_size)
{
    char path[64];
    snprintf(path, sizeof path, "per_cpu/cpu%d/trace_pipe_raw", cpu->number);
    cpu->fd = openat(folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (cpu->fd < 0)
        return negative_errno();
    snprintf(path, sizeof path, "per_cpu/cpu%d/stats", cpu->number);
    cpu->stats_fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (cpu->stats_fd < 0)
        return negative_errno();
    cpu->page = calloc(1, page_size);
    return cpu->page ? 0 : -ENOMEM;
}

DEFINE_CLEANUP(struct pages *, pages_close)

int pages_open(int folder, const struct cpulist *cpus, struct pages **result)
{
    AUTO(pages_closep)
    struct pages *pages = calloc(1, sizeof *pages + cpulist_count(cpus) * sizeof(struct cpu));
    if (!pages)
        return -ENOMEM;
    pages->page_size = (size_t)getpagesize();
    CPULIST_FOREACH (number, cpus) {
        struct cpu *cpu = &pages->cpus[pages->n_cpus++];
        *cpu = (struct cpu){.number = number, .fd = -1, .stats_fd = -1};
        int error = open_cpu(cpu, folder, pages->page_size);
        if (error)
            return error;
    }
    *result = TAKE(pages);
    return 0;
}

void pages_close(struct pages *pages)
{
    for (size_t i = 0; pages && i < pages->n_cpus; i++) {
        closep(&pages->cpus[i].fd);
        closep(&pages->cpus[i].stats_fd);
        free(pages->cpus[i].page);
    }
    free(pages);
}

static void load(struct pages *pages, struct cpu *cpu)
{
    while (!cpu->head.record) {
        ssize_t size = TEMP_FAILURE_RETRY(read(cpu->fd, cpu->page, pages->page_size));
        /* The file has no end: 0 says that a record came in just after the kernel had looked for one. */
        if (size == 0 || (size < 0 && errno == EAGAIN))
            return;
        if (size < 0) {
            pages->error = negative_errno();
            return;
        }
        cpu->follows_loss |= page_begin(&cpu->head, cpu->page, (size_t)size);
    }
}

static inline void advance(struct pages *pages)
{
    if (!pages->taken)
        return;
    pages->taken = false;
    page_advance(&pages->current->head);
    if (!pages->current->head.record)
        load(pages, pages->current);
}

/* A page says that records were dropped before it, but how many only if it has room to spare. */
static uint64_t count_lost(struct cpu *cpu)
{
    static const char counters[][20] = {"\noverrun:", "\ncommit overrun:", "\ndropped events:"};
    char stats[512];
    ssize_t size = pread(cpu->stats_fd, stats, sizeof stats - 1, 0);
    stats[MAX(size, 0)] = '\0';
    uint64_t before = cpu->lost, total = 0;
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
        const char *line = strstr(stats, counters[i]);
        total += line ? strtoull(line + strlen(counters[i]), NULL, 10) : 0;
    }
    cpu->lost = MAX(total, before);
    return cpu->lost - before;
}

int pages_begin_round(struct pages *pages, uint64_t now_ns)
{
    advance(pages);
    pages->horizon_ns = now_ns;
    pages->current = NULL;
    int busy = 0;
    for (struct cpu *cpu = pages->cpus; cpu < pages->cpus + pages->n_cpus; cpu++) {
        load(pages, cpu);
        busy += cpu->head.record != NULL;
    }
    return busy ?: pages->error;
}

static struct cpu *choose(struct pages *pages)
{
    struct cpu *first = NULL;
    uint64_t until_ns = pages->horizon_ns;
    for (struct cpu *cpu = pages->cpus; cpu < pages->cpus + pages->n_cpus; cpu++) {
        if (!cpu->head.record || cpu->head.time_ns > until_ns)
            continue;
        if (first)
            until_ns = MAX(first->head.time_ns, cpu->head.time_ns);
        if (!first || cpu->head.time_ns < first->head.time_ns)
            first = cpu;
    }
    pages->current_until_ns = until_ns;
    return pages->current = first;
}

static struct record head_of(const struct cpu *cpu)
{
    return (struct record){cpu->head.record, cpu->head.size, cpu->head.time_ns, 0, cpu->number};
}

int pages_next(struct pages *pages, struct record *record)
{
    advance(pages);
    struct cpu *cpu = pages->current;
    if (!cpu || !cpu->head.record || cpu->head.time_ns > pages->current_until_ns)
        cpu = choose(pages);
    if (!cpu)
        return pages->error;
    if (cpu->follows_loss) {
        cpu->follows_loss = false;
        *record = (struct record){.time_ns = cpu->head.time_ns, .lost = count_lost(cpu), .cpu = cpu->number};
        return 1;
    }
    *record = head_of(cpu);
    pages->taken = true;
    return 1;
}

bool pages_peek(struct pages *pages, struct record *record)
{
    advance(pages);
    if (!pages->current->head.record || pages->current->follows_loss)
        return false;
    *record = head_of(pages->current);
    return true;
}

void pages_skip_peeked(struct pages *pages)
{
    pages->taken = true;
}
