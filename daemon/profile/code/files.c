#include "daemon/profile/code/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/symbols/buildid.h"
#include "lib/symbols/rooted.h"
#include "lib/symbols/vdso.h"

#define FILES_MAX 4096
#define OPEN_TRIES 4
/* Modules and BPF programs come and go, but listing the kernel's symbols is dear. */
#define KERNEL_LISTING_AGE_NS (600 * NS_PER_S)

static void free_file(void *value)
{
    struct code_file *file = value;
    closep(&file->fd);
    closep(&file->root_fd);
    free(file->path);
    free(file);
}

void code_files_release(struct code_files *files)
{
    parser_stop(&files->parser);
    ksym_free(TAKE(files->ksym));
    map_clear(&files->by_id, free_file);
    free(TAKE(files->debug_directory));
}

static struct code_file *get_file(struct code_files *files, uint64_t id, const char *path)
{
    struct code_file *file = map_get(&files->by_id, &id, sizeof id);
    if (!file && map_size(&files->by_id) < FILES_MAX && (file = malloc(sizeof *file))) {
        *file = (struct code_file){.id = id, .path = strdup(path), .fd = -1, .root_fd = -1};
        if (!file->path || map_put(&files->by_id, &id, sizeof id, file) < 0) {
            free_file(file);
            return NULL;
        }
    }
    if (file)
        file->period = files->period;
    return file;
}

static bool read_inode(int fd, struct sampler_inode *inode)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    *inode =
        (struct sampler_inode){status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                               major(status.st_dev) << 20 | minor(status.st_dev)};
    return true;
}

/* The sampler sees the inode below an overlay, whose device differs, and after a copy-up its number too. */
static bool has_inode(int fd, const struct sampler_inode *wanted, bool by_number)
{
    struct sampler_inode inode;
    return read_inode(fd, &inode) && inode.size == wanted->size && inode.modified_s == wanted->modified_s &&
           inode.modified_ns == wanted->modified_ns &&
           (!by_number || (uint32_t)inode.number == (uint32_t)wanted->number);
}

/* The path starts at the top of a mount namespace, and the root may be a chroot somewhere along it. */
static int open_by_path(int root_fd, const struct code_file *file)
{
    for (const char *rest = file->path; root_fd >= 0 && rest; rest = strchr(rest + 1, '/')) {
        AUTO(closep) int found = rooted_find(root_fd, rest);
        if (has_inode(found, &file->inode, true))
            return rooted_open(found);
    }
    return -ENOENT;
}

static void open_elf(struct code_file *file, const struct sampler_file_record *record)
{
    AUTO(closep) int mapped = rooted_find_mapped((pid_t)record->tasks[0], record->start, record->end);
    if (has_inode(mapped, &file->inode, false))
        file->fd = rooted_open(mapped);
    /* If the process has gone, its ancestors are likely to see the same files. */
    for (size_t i = 0; i <= ARRAY_SIZE(record->tasks) && (i == 0 || file->fd < 0); i++) {
        closep(&file->root_fd);
        file->root_fd = rooted_find_root(i < ARRAY_SIZE(record->tasks) ? (pid_t)record->tasks[i] : 0);
        if (file->fd < 0)
            file->fd = open_by_path(file->root_fd, file);
    }
}

/* The map is opened only when names are needed, since it may not exist yet. */
static void open_jit(struct code_file *file, const struct sampler_file_record *record)
{
    file->inner_pid = record->inner_pid;
    file->uid = record->uid;
    for (size_t i = 0; i < ARRAY_SIZE(record->tasks) && file->fd < 0; i++) {
        AUTO(closep) int root_fd = rooted_find_root((pid_t)record->tasks[i]);
        file->fd = rooted_find(root_fd, "/tmp");
    }
}

bool code_files_add(struct code_files *files, const struct sampler_file_record *record, const char *path)
{
    bool jit = record->header.id & SAMPLER_FILE_JIT;
    struct code_file *file = get_file(files, record->header.id, jit ? "[jit]" : path);
    if (file && file->fd < 0) {
        file->inode = record->inode;
        (jit ? open_jit : open_elf)(file, record);
        file->failures += file->fd < 0;
    }
    return !file || file->fd >= 0 || file->failures >= OPEN_TRIES;
}

uint64_t code_files_add_mapped(struct code_files *files, pid_t tid, const struct proc_mapping *mapping)
{
    AUTO(closep) int mapped = rooted_find_mapped(tid, mapping->start, mapping->end);
    struct sampler_inode inode;
    struct code_file *file =
        read_inode(mapped, &inode) ? get_file(files, sampler_file_id(&inode), mapping->path) : NULL;
    if (file && file->fd < 0) {
        file->inode = inode;
        file->fd = rooted_open(mapped);
        closep(&file->root_fd);
        file->root_fd = rooted_find_root(tid);
    }
    return file ? file->id : 0;
}

static struct code_file *find_file(struct code_files *files, uint64_t id)
{
    if (id != SAMPLER_FILE_VDSO)
        return map_get(&files->by_id, &id, sizeof id);
    struct code_file *file = get_file(files, id, VDSO_NAME);
    if (file && file->fd < 0) {
        file->fd = vdso_open();
        read_inode(file->fd, &file->inode);
    }
    return file;
}

void code_files_expire(struct code_files *files)
{
    for (struct map_entry *entry = files->by_id.head, *next; entry; entry = next) {
        next = map_next(entry);
        struct code_file *file = map_value(entry);
        file->failures = 0;
        if (file->period < files->period)
            free_file(map_remove(&files->by_id, &file->id, sizeof file->id));
    }
    AUTO(buffer_release) struct buffer nothing = {0};
    if (files->parser.pid)
        parser_ask(&files->parser, &(struct parser_question){PARSE_RELEASE}, &nothing);
}

const char *code_files_path(struct code_files *files, uint64_t id)
{
    const struct code_file *file = find_file(files, id);
    return file ? file->path : id == SAMPLER_FILE_KERNEL ? "[kernel]" : "[unknown]";
}

static int ask_about(struct code_files *files, struct code_file *file, struct parser_question question,
                     int debug_fd, struct buffer *answer)
{
    if (file && file->damaged)
        return -ENOEXEC;
    /* A file that was overwritten in place would give another program's answers. */
    if (!file || !has_inode(file->fd, &file->inode, false))
        return file && file->fd < 0 && file->failures < OPEN_TRIES ? -EAGAIN : -ENOENT;
    question.file = file->id;
    question.fds = (int[]){file->fd, debug_fd};
    question.n_fds = debug_fd < 0 ? 1 : 2;
    int r = parser_ask(&files->parser, &question, answer);
    file->damaged = r == -ENOEXEC && debug_fd < 0;
    return r;
}

int code_files_table(struct code_files *files, struct sampler_place place, struct unwind_table *table)
{
    AUTO(buffer_release) struct buffer answer = {0};
    uint64_t offset = place.offset;
    struct parser_question question = {PARSE_TABLE, .offsets = &offset, .n_offsets = 1};
    int r = ask_about(files, find_file(files, place.file), question, -1, &answer);
    if (r < 0 && r != -ENOEXEC)
        return r == -EAGAIN ? r : -ENOENT;
    if (r == 0 && answer.size == sizeof *table) {
        memcpy(table, answer.data, sizeof *table);
        if (table->end > offset % UNWIND_BLOCK && table->end <= UNWIND_BLOCK)
            return 0;
    }
    /* Frame pointers may still lead through a damaged file. */
    *table = (struct unwind_table){.end = UNWIND_BLOCK};
    return 0;
}

static int open_debug_file(struct code_files *files, struct code_file *file)
{
    AUTO(buffer_release) struct buffer answer = {0};
    struct build_id id;
    if (ask_about(files, file, (struct parser_question){PARSE_BUILD_ID}, -1, &answer) < 0 ||
        answer.size != sizeof id)
        return -ENOENT;
    memcpy(&id, answer.data, sizeof id);
    int fd = build_id_open_debug(&id, file->root_fd, DEBUG_DIRECTORY);
    if (fd >= 0 || !files->debug_directory)
        return fd;
    AUTO(closep) int root_fd = rooted_find_root(0);
    return build_id_open_debug(&id, root_fd, files->debug_directory);
}

static int elf_names(struct code_files *files, struct code_file *file, struct parser_question question,
                     struct buffer *names)
{
    question.operation = PARSE_ELF_NAMES;
    AUTO(closep) int debug_fd = open_debug_file(files, file);
    int r = ask_about(files, file, question, debug_fd, names);
    return r < 0 && debug_fd >= 0 ? ask_about(files, file, question, -1, names) : r;
}

static int jit_names(struct code_files *files, const struct code_file *file, struct parser_question question,
                     struct buffer *names)
{
    char name[32];
    snprintf(name, sizeof name, "perf-%" PRIu32 ".map", file->inner_pid);
    AUTO(closep) int found = openat(file->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    /* Anyone can write to /tmp. */
    if (found < 0 || fstat(found, &status) < 0 || (status.st_uid != file->uid && status.st_uid != 0))
        return -ENOENT;
    AUTO(closep) int fd = rooted_open(found);
    question.operation = PARSE_JIT_NAMES;
    question.fds = &fd;
    question.n_fds = 1;
    return fd < 0 ? fd : parser_ask(&files->parser, &question, names);
}

static int kernel_names(struct code_files *files, struct parser_question question, struct buffer *names)
{
    if (files->ksym) {
        for (size_t i = 0; i < question.n_offsets; i++)
            ksym_name(files->ksym, question.offsets[i], names);
        return 0;
    }
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), listed_ns = files->parser.kernel_listed_ns;
    bool stale = !listed_ns || now_ns - listed_ns > KERNEL_LISTING_AGE_NS;
    AUTO(closep) int fd = stale ? open("/proc/kallsyms", O_RDONLY | O_CLOEXEC) : -1;
    question.operation = PARSE_KERNEL_NAMES;
    question.fds = &fd;
    question.n_fds = fd >= 0;
    int r = parser_ask(&files->parser, &question, names);
    if (r == 0 && fd >= 0)
        files->parser.kernel_listed_ns = now_ns;
    return r;
}

void code_files_names(struct code_files *files, uint64_t id, const uint64_t *offsets, size_t n_offsets,
                      struct buffer *names)
{
    struct parser_question question = {.offsets = offsets, .n_offsets = n_offsets};
    struct code_file *file = find_file(files, id);
    int r = -ENOENT;
    if (id == SAMPLER_FILE_KERNEL)
        r = kernel_names(files, question, names);
    else if (file)
        r = id & SAMPLER_FILE_JIT ? jit_names(files, file, question, names)
                                  : elf_names(files, file, question, names);
    if (r < 0 || !buffer_string(names))
        buffer_release(names);
}
