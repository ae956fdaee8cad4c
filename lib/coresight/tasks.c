#include "lib/coresight/tasks.h"

#include <sys/mman.h>

#include "lib/coresight/space.h"
#include "lib/symbols/vdso.h"

#define PAGE_BITS 12
#define CACHED_PAGES 1024

struct note {
    uint64_t stamp;
    size_t number;
    uint32_t type; /* PERF_RECORD_FORK, _COMM or _MMAP */
    int32_t pid, tid;
    union {
        struct {
            int32_t pid, tid;
            bool inherits;
        } parent;
        char comm[sizeof((struct task *)0)->comm];
        struct code_mapping mapping;
    };
};

struct cached_page {
    const struct space *space;
    uint64_t page;
    struct space_answer answer;
};

struct tasks {
    struct code_files *files;
    struct note *notes;
    size_t n_notes, notes_capacity;
    struct task **all; /* the first n_sorted by tid and stamp */
    size_t n_all, n_sorted, all_capacity;
    struct space **spaces, kernel;
    size_t n_spaces, spaces_capacity;
    struct map latest_task, latest_space; /* by tid; by pid */
    struct cached_page pages[CACHED_PAGES];
};

struct tasks *tasks_new(struct code_files *files)
{
    struct tasks *tasks = calloc(1, sizeof *tasks);
    if (tasks)
        tasks->files = files;
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    if (!tasks)
        return;
    for (size_t i = 0; i < tasks->n_all; i++)
        free(tasks->all[i]);
    for (size_t i = 0; i < tasks->n_spaces; i++) {
        free(tasks->spaces[i]->mappings);
        free(tasks->spaces[i]);
    }
    map_clear(&tasks->latest_task, NULL);
    map_clear(&tasks->latest_space, NULL);
    free(tasks->kernel.mappings);
    free(tasks->spaces);
    free(tasks->all);
    free(tasks->notes);
    free(tasks);
}

static int add_note(struct tasks *tasks, struct note note)
{
    if (array_reserve(&tasks->notes, &tasks->notes_capacity, tasks->n_notes + 1, sizeof note) < 0)
        return -ENOMEM;
    note.number = tasks->n_notes;
    tasks->notes[tasks->n_notes++] = note;
    return 0;
}

/* The kernel's own mapping is named after a symbol, as in "[kernel.kallsyms]_text". perf gives that symbol's
 * address as the offset, and simpleperf as the start. */
static int note_mapping(struct tasks *tasks, const union perfdata_record *record, uint64_t stamp)
{
    const struct perfdata_mmap *map = &record->mmap;
    bool second = map->header.type == PERF_RECORD_MMAP2;
    unsigned mode = map->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if ((map->header.misc & PERF_RECORD_MISC_MMAP_DATA) || mode > PERF_RECORD_MISC_USER ||
        (second && record->mmap2.prot && !(record->mmap2.prot & PROT_EXEC)))
        return 0;

    const char *path = second ? record->mmap2.path : map->path;
    /* A 32-bit process does not have the vDSO that we have. */
    if (tasks->files->same_kernel && strcmp(path, VDSO_NAME) == 0 && map->start <= UINT32_MAX)
        path = "[vdso32]";
    bool image = strncmp(path, CODE_KERNEL, strlen(CODE_KERNEL)) == 0, kernel = image || map->pid == -1;
    struct code_file *file = code_files_get(tasks->files, image ? CODE_KERNEL : path, kernel);
    if (!file)
        return -ENOMEM;
    if (image) {
        snprintf(file->anchor, sizeof file->anchor, "%s", path + strlen(CODE_KERNEL));
        file->anchor_address = map->offset ?: map->start;
    }
    if (second && (map->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
        memcpy(file->build_id, record->mmap2.build_id,
               MIN(record->mmap2.build_id_size, sizeof file->build_id));

    struct code_mapping mapping = {map->start, map->start + MIN(map->size, UINT64_MAX - map->start),
                                   map->offset, stamp, .file = file};
    if (kernel)
        return space_add(&tasks->kernel, &mapping);
    return add_note(tasks, (struct note){stamp, 0, PERF_RECORD_MMAP, map->pid, map->tid, .mapping = mapping});
}

int tasks_note(struct tasks *tasks, const union perfdata_record *record, uint64_t stamp)
{
    struct note note = {.stamp = stamp, .type = record->header.type};
    switch (note.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return note_mapping(tasks, record, stamp);
    case PERF_RECORD_COMM:
        note.pid = record->comm.pid;
        note.tid = record->comm.tid;
        snprintf(note.comm, sizeof note.comm, "%s", record->comm.name);
        return add_note(tasks, note);
    case PERF_RECORD_FORK:
        note.pid = record->task.pid;
        note.tid = record->task.tid;
        note.parent.pid = record->task.ppid;
        note.parent.tid = record->task.ptid;
        /* The recorder makes up such forks for processes that were there before it. */
        note.parent.inherits = !(record->header.misc & PERF_RECORD_MISC_FORK_EXEC);
        return add_note(tasks, note);
    default:
        return 0;
    }
}

static struct space *new_space(struct tasks *tasks, int32_t pid)
{
    if (array_reserve(&tasks->spaces, &tasks->spaces_capacity, tasks->n_spaces + 1, sizeof *tasks->spaces) <
        0)
        return NULL;
    AUTO(freep) struct space *space = calloc(1, sizeof *space);
    if (!space || map_put(&tasks->latest_space, &pid, sizeof pid, space) < 0)
        return NULL;
    return tasks->spaces[tasks->n_spaces++] = TAKE(space);
}

static struct space *space_of(struct tasks *tasks, int32_t pid)
{
    return map_get(&tasks->latest_space, &pid, sizeof pid) ?: new_space(tasks, pid);
}

static struct task *latest(const struct tasks *tasks, int32_t tid)
{
    return map_get(&tasks->latest_task, &tid, sizeof tid);
}

/* A thread that has no name of its own has its namesake's, if that is known. */
static struct task *new_task(struct tasks *tasks, int32_t pid, int32_t tid, uint64_t since,
                             const struct task *namesake)
{
    struct space *space = space_of(tasks, pid);
    AUTO(freep) struct task *task = malloc(sizeof *task);
    if (!space || !task ||
        array_reserve(&tasks->all, &tasks->all_capacity, tasks->n_all + 1, sizeof *tasks->all) < 0 ||
        map_put(&tasks->latest_task, &tid, sizeof tid, task) < 0)
        return NULL;
    *task = (struct task){pid, tid, tasks->n_all, tasks->n_all, since, space};
    if (namesake)
        memcpy(task->comm, namesake->comm, sizeof task->comm);
    else
        snprintf(task->comm, sizeof task->comm, tid ? ":%d" : "swapper", tid);
    return tasks->all[tasks->n_all++] = TAKE(task);
}

static int apply_fork(struct tasks *tasks, const struct note *note)
{
    if (note->pid != note->parent.pid) {
        const struct space *parent =
            map_get(&tasks->latest_space, &note->parent.pid, sizeof note->parent.pid);
        struct space *space = new_space(tasks, note->pid);
        if (!space)
            return -ENOMEM;
        space_inherit(space, note->parent.inherits ? parent : NULL, note->stamp);
    }
    return new_task(tasks, note->pid, note->tid, note->stamp, latest(tasks, note->parent.tid)) ? 0 : -ENOMEM;
}

/* An exec keeps the old mappings below the new ones, since one fragment may hold both programs. */
static int apply_comm(struct tasks *tasks, const struct note *note)
{
    const struct task *before = latest(tasks, note->tid);
    struct task *task = new_task(tasks, note->pid, note->tid, note->stamp, NULL);
    if (!task)
        return -ENOMEM;
    memcpy(task->comm, note->comm, sizeof task->comm);
    if (before && before->pid == task->pid)
        task->thread = before->thread;
    return 0;
}

static int apply(struct tasks *tasks, const struct note *note)
{
    if (note->type == PERF_RECORD_FORK)
        return apply_fork(tasks, note);
    if (note->type == PERF_RECORD_COMM)
        return apply_comm(tasks, note);
    struct space *space = space_of(tasks, note->pid);
    return space ? space_add(space, &note->mapping) : -ENOMEM;
}

static int compare_notes(const void *left, const void *right)
{
    const struct note *a = left, *b = right;
    return (a->stamp != b->stamp ? a->stamp < b->stamp : a->number < b->number) ? -1 : 1;
}

static int compare_tasks(const void *left, const void *right)
{
    const struct task *a = *(struct task *const *)left, *b = *(struct task *const *)right;
    return (a->tid != b->tid ? a->tid < b->tid : a->number < b->number) ? -1 : 1;
}

/* Without a record of where it was loaded, the kernel is where its image says. */
static int assume_kernel(struct tasks *tasks)
{
    struct code_file *file = code_files_get(tasks->files, CODE_KERNEL, true);
    if (!file)
        return -ENOMEM;
    for (size_t i = 0; i < tasks->kernel.count; i++)
        if (tasks->kernel.mappings[i].file == file)
            return 0;
    return space_add(&tasks->kernel, &(struct code_mapping){UINT64_C(1) << 63, UINT64_MAX, .file = file});
}

int tasks_settle(struct tasks *tasks)
{
    if (tasks->n_notes > 1)
        qsort(tasks->notes, tasks->n_notes, sizeof *tasks->notes, compare_notes);
    int r = assume_kernel(tasks);
    for (size_t i = 0; r == 0 && i < tasks->n_notes; i++)
        r = apply(tasks, &tasks->notes[i]);
    if (r < 0)
        return r;
    free(TAKE(tasks->notes));

    space_sort(&tasks->kernel);
    for (size_t i = 0; i < tasks->n_spaces; i++)
        space_sort(tasks->spaces[i]);
    tasks->n_sorted = tasks->n_all;
    if (tasks->n_all > 1)
        qsort(tasks->all, tasks->n_all, sizeof *tasks->all, compare_tasks);
    return 0;
}

const struct task *tasks_find(const struct tasks *tasks, int32_t tid, uint64_t stamp)
{
    size_t low = 0;
    for (size_t high = tasks->n_sorted; low < high;) {
        size_t middle = (low + high) / 2;
        const struct task *task = tasks->all[middle];
        if (task->tid < tid || (task->tid == tid && task->since <= stamp))
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0 && tasks->all[low - 1]->tid == tid)
        return tasks->all[low - 1];
    return low < tasks->n_sorted && tasks->all[low]->tid == tid ? tasks->all[low] : latest(tasks, tid);
}

const struct task *tasks_get(struct tasks *tasks, int32_t pid, int32_t tid, uint64_t stamp)
{
    return tasks_find(tasks, tid, stamp) ?: new_task(tasks, pid, tid, 0, tasks_find(tasks, pid, stamp));
}

const struct code_mapping *tasks_mapping(struct tasks *tasks, const struct task *task, uint64_t address,
                                         uint64_t stamp)
{
    uint64_t page = address >> PAGE_BITS;
    struct cached_page *cached = &tasks->pages[(page ^ (uintptr_t)task->space >> 4) % CACHED_PAGES];
    struct space_answer *answer = &cached->answer;
    if (cached->space == task->space && cached->page == page && stamp >= answer->since &&
        stamp < answer->until && address >= answer->mapping->start && address < answer->mapping->end)
        return answer->mapping;

    *answer = space_find(task->space, address, stamp);
    if (!answer->mapping)
        *answer = space_find(&tasks->kernel, address, stamp);
    cached->space = answer->mapping ? task->space : NULL;
    cached->page = page;
    return answer->mapping;
}
