#include "daemon/engine/slots.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/clock.h"

#define PIECE_BYTES (NAME_PIECE_SIZE - 1)
#define WALKS_MAX 3

/* Slots are first used in order, but one may have been taken and not yet written, or lost to a kill. */
#define UNUSED_RUN 64

static int write_name(const struct kernel *kernel, uint32_t slot, const char *name)
{
    size_t size = strlen(name);
    for (struct name_key key = {slot, 0}; key.piece <= size / PIECE_BYTES; key.piece++) {
        char piece[NAME_PIECE_SIZE] = {0};
        size_t done = (size_t)key.piece * PIECE_BYTES;
        memcpy(piece, name + done, MIN(size - done, PIECE_BYTES));
        int r = bpf_map_update_elem(kernel->fds[KERNEL_NAMES], &key, piece, BPF_ANY);
        if (r < 0)
            return r;
    }
    return 0;
}

int slots_read_name(const struct kernel *kernel, uint32_t slot, struct buffer *name)
{
    size_t size = PIECE_BYTES;
    for (struct name_key key = {slot, 0}; size == PIECE_BYTES; key.piece++) {
        char piece[NAME_PIECE_SIZE];
        int r = bpf_map_lookup_elem(kernel->fds[KERNEL_NAMES], &key, piece);
        if (r < 0)
            return r;
        size = strnlen(piece, PIECE_BYTES);
        buffer_add(name, piece, size);
    }
    return buffer_string(name) ? 0 : -ENOMEM;
}

static int write_info(const struct kernel *kernel, uint32_t slot, struct slot_info info)
{
    return bpf_map_update_elem(kernel->fds[KERNEL_SLOTS], &slot, &info, BPF_ANY);
}

static int publish(const struct kernel *kernel, uint32_t slot, struct slot_info info, const char *name)
{
    int r = write_name(kernel, slot, name);
    r = r ?: write_info(kernel, slot, (struct slot_info){.parent = info.parent, .version = info.version});
    r = r ?: write_info(kernel, slot, info);
    return r ?: bpf_map_update_elem(kernel->fds[KERNEL_SLOTS_BY_ID], &info.id, &slot, BPF_ANY);
}

struct walker {
    const struct kernel *kernel;
    dev_t device;
    uint64_t untracked;
};

struct child {
    uint64_t id;
    char name[];
};

static size_t child_size(const char *name)
{
    return roundup(sizeof(struct child) + strlen(name) + 1, sizeof(uint64_t));
}

/* Reads them all first, so that a deep walk holds no directory buffer per level. */
static int list_children(int folder, struct buffer *children)
{
    AUTO(closep) int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return negative_errno();
    take_fd(&fd);
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        struct child *child = (struct child *)buffer_reserve(children, child_size(entry->d_name));
        if (!child)
            return -ENOMEM;
        child->id = entry->d_ino;
        memcpy(child->name, entry->d_name, strlen(entry->d_name) + 1);
        children->size += child_size(child->name);
    }
    return 0;
}

static int walk_children(struct walker *walker, int folder, uint32_t parent);

/*
 * A cgroup gets its slot before it is looked at, since from then on the kernel side follows it and its
 * children. `parent` is SLOT_IDLE below a cgroup that has none.
 */
static int walk_child(struct walker *walker, int folder, uint32_t parent, const struct child *child)
{
    const struct kernel *kernel = walker->kernel;
    struct slot_info info = {.id = child->id, .parent = parent, .version = 1};
    uint32_t slot = SLOT_IDLE;
    bool given = parent != SLOT_IDLE &&
                 bpf_map_lookup_elem(kernel->fds[KERNEL_SLOTS_BY_ID], &info.id, &slot) < 0 &&
                 bpf_map_lookup_and_delete_elem(kernel->fds[KERNEL_FREE_SLOTS], NULL, &slot) == 0;
    if (given && publish(kernel, slot, info, child->name) < 0) {
        write_info(kernel, slot, (struct slot_info){.version = 1});
        slots_free(kernel, slot);
        given = false;
        slot = SLOT_IDLE;
    }

    struct stat status;
    bool found = fstatat(folder, child->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!found && errno != ENOENT && errno != ENODEV)
        return errno == EACCES ? 0 : negative_errno();
    if (!found || (status.st_dev == walker->device && status.st_ino != child->id)) {
        info.removed_ns = clock_ns(CLOCK_MONOTONIC);
        return given ? write_info(kernel, slot, info) : 0;
    }
    walker->untracked += slot == SLOT_IDLE;
    /* A leaf has two links. Another device is something mounted over this cgroup. */
    if (status.st_nlink == 2 || status.st_dev != walker->device)
        return 0;

    AUTO(closep) int fd = openat(folder, child->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 ? negative_errno() : walk_children(walker, fd, slot);
    walker->untracked += r == -EACCES ? status.st_nlink - 2 : 0;
    return r == -ENOENT || r == -ENODEV || r == -EACCES ? 0 : r;
}

static int walk_children(struct walker *walker, int folder, uint32_t parent)
{
    AUTO(buffer_release) struct buffer children = {0};
    int r = list_children(folder, &children);
    for (size_t at = 0; r == 0 && at < children.size;) {
        const struct child *child = (const struct child *)(children.data + at);
        r = walk_child(walker, folder, parent, child);
        at += child_size(child->name);
    }
    return r;
}

int slots_walk(const struct kernel *kernel, const struct hierarchy *hierarchy, struct walk *walk,
               struct reason *reason)
{
    struct stat status;
    AUTO(closep) int root = open(hierarchy->mount, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || fstat(root, &status) < 0)
        return reason_set(reason, negative_errno(), "cannot open %s: %m", hierarchy->mount);
    uint32_t slot;
    int r = 0;
    if (bpf_map_lookup_elem(kernel->fds[KERNEL_SLOTS_BY_ID], &hierarchy->root_id, &slot) < 0)
        r = publish(kernel, SLOT_ROOT, (struct slot_info){hierarchy->root_id, 0, SLOT_ROOT, 1}, "");

    /* A cgroup made just before its parent had a slot may have been listed by neither side. */
    for (int i = 0; r == 0 && i < WALKS_MAX; i++) {
        struct walker walker = {.kernel = kernel, .device = status.st_dev};
        walk->refused = KERNEL_READ(kernel->control->refused);
        r = walk_children(&walker, root, SLOT_ROOT);
        walk->untracked = walker.untracked;
        if (walk->untracked > 0 || walk->refused == KERNEL_READ(kernel->control->refused))
            break;
    }
    return r < 0 ? reason_set(reason, r, "cannot list the cgroups in %s: %m", hierarchy->mount) : 0;
}

int slots_count(struct kernel *kernel, uint32_t at_least, uint32_t *n_slots)
{
    uint32_t used = MAX(at_least, SLOT_ROOT + 1);
    for (uint32_t slot = used; slot < MIN(used + UNUSED_RUN, kernel->shape.n_slots); slot++) {
        int r = kernel_map_slots(kernel, slot + 1, 0);
        if (r < 0)
            return r;
        if (KERNEL_READ(kernel->slots[slot].version) != 0)
            used = slot + 1;
    }
    *n_slots = used;
    return 0;
}

void slots_close(const struct kernel *kernel, uint32_t slot)
{
    bpf_map_delete_elem(kernel->fds[KERNEL_SLOTS_BY_ID], &kernel->slots[slot].id);
}

void slots_clear(const struct kernel *kernel, uint32_t slot)
{
    kernel->slots[slot].id = 0;
    for (uint32_t i = 0; i < kernel->n_mapped_blocks; i++)
        kernel->blocks[i][slot] = (struct block){0};
    for (struct name_key key = {slot, 0}; bpf_map_delete_elem(kernel->fds[KERNEL_NAMES], &key) == 0;)
        key.piece++;
}

void slots_free(const struct kernel *kernel, uint32_t slot)
{
    bpf_map_update_elem(kernel->fds[KERNEL_FREE_SLOTS], NULL, &slot, BPF_ANY);
}

void slots_repair(const struct kernel *kernel, uint32_t n_slots)
{
    for (uint32_t slot = SLOT_ROOT; slot < n_slots; slot++) {
        uint64_t id = KERNEL_READ(kernel->slots[slot].id);
        if (id && !KERNEL_READ(kernel->slots[slot].removed_ns))
            bpf_map_update_elem(kernel->fds[KERNEL_SLOTS_BY_ID], &id, &slot, BPF_NOEXIST);
    }
}
