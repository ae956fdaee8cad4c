#include "lib/coresight/code.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/symbols/rooted.h"
#include "lib/symbols/vdso.h"

static void close_file(struct code_file *file)
{
    if (file->bytes)
        munmap(TAKE(file->bytes), file->size);
    image_free(TAKE(file->image));
    file->size = 0;
}

static void free_file(void *file)
{
    close_file(file);
    free(((struct code_file *)file)->failure);
    free(file);
}

void code_files_release(struct code_files *files)
{
    map_clear(&files->by_path, free_file);
}

struct code_file *code_files_get(struct code_files *files, const char *path, bool kernel)
{
    size_t size = strlen(path);
    struct code_file *known = map_get(&files->by_path, path, size);
    if (known)
        return known;
    AUTO(freep) struct code_file *file = calloc(1, sizeof *file + size + 1);
    if (!file || map_put(&files->by_path, path, size, file) < 0)
        return NULL;
    file->files = files;
    file->kernel = kernel;
    memcpy(file->path, path, size + 1);
    return TAKE(file);
}

static bool has_build_id(const struct code_file *file)
{
    return memcmp(file->build_id, (uint8_t[CODE_BUILD_ID_SIZE]){0}, sizeof file->build_id) != 0;
}

static int find_path(int dir_fd, const char *path)
{
    int fd = openat(dir_fd, path, O_PATH | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

/* A symfs is either a copy of the target's root, whose links are meant for that root, or links to this host's
 * files. */
static int find_below(int root_fd, const char *path)
{
    int fd = rooted_find(root_fd, path);
    return fd >= 0 || strstr(path, "..") ? fd : find_path(root_fd, path + strspn(path, "/"));
}

/* perf record keeps a copy of each traced file, the vDSO included. */
static int find_in_perf_cache(const struct code_file *file)
{
    struct build_id id = {.size = CODE_BUILD_ID_SIZE};
    memcpy(id.bytes, file->build_id, sizeof file->build_id);
    struct build_id_text name = build_id_format(&id);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.debug/.build-id/%.2s/%s/%s", getenv("HOME") ?: "", name.text,
             name.text + 2, strcmp(file->path, VDSO_NAME) == 0 ? "vdso" : "elf");
    return find_path(AT_FDCWD, path);
}

static uint64_t kernel_slide(const struct code_file *file)
{
    Elf *elf = image_elf(file->image);
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; file->anchor_address && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
            if (strcmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", file->anchor) == 0)
                return file->anchor_address - symbol.st_value;
    }
    return 0;
}

static int load_symbols(struct code_file *file, int root_fd, struct reason *reason)
{
    const struct build_id *id = image_build_id(file->image);
    if (has_build_id(file) && id->size && memcmp(id->bytes, file->build_id, sizeof file->build_id) != 0)
        return reason_set(reason, -ESTALE, "the file is of another build than the one that was traced");
    if (file->kernel)
        file->slide = kernel_slide(file);
    AUTO(closep) int debug_fd = build_id_open_debug(id, root_fd, DEBUG_DIRECTORY);
    return debug_fd == -ENOMEM ? debug_fd : image_load_symbols(file->image, MAX(debug_fd, -1));
}

/* Takes `path_fd`, which may be a negative errno. A file that is not ELF serves as a plain memory image. */
static int load(struct code_file *file, int path_fd, int root_fd, struct reason *reason)
{
    AUTO(closep) int found_fd = path_fd;
    AUTO(closep) int fd = found_fd < 0 ? found_fd : rooted_open(found_fd);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return reason_set(reason, fd < 0 ? fd : negative_errno(), "%m");
    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return reason_set(reason, negative_errno(), status.st_size ? "%m" : "the file is empty");
    file->bytes = bytes;
    file->size = status.st_size;

    int r = image_open(fd, &file->image, reason);
    if (r == 0)
        r = load_symbols(file, root_fd, reason);
    else if (r == -ENOEXEC && !file->kernel)
        r = 0;
    if (r < 0)
        close_file(file);
    return r;
}

static int find_and_load(struct code_file *file, struct reason *reason)
{
    const struct code_files *files = file->files;
    AUTO(closep) int root_fd = find_path(AT_FDCWD, files->symfs ?: "/");
    if (file->kernel && strcmp(file->path, CODE_KERNEL) != 0)
        return reason_set(reason, -ENOTSUP, "a module's file lacks the branch targets that loading fills in");
    if (file->kernel && !files->vmlinux)
        return reason_set(reason, -ENOENT, "name the kernel's image with --vmlinux");
    if (file->kernel)
        return load(file, find_path(AT_FDCWD, files->vmlinux), root_fd, reason);

    int r = load(file, find_below(root_fd, file->path), root_fd, reason);
    if (r == -ENOENT && files->same_kernel && strcmp(file->path, VDSO_NAME) == 0)
        r = load(file, vdso_open(), root_fd, reason);
    if (r == 0 || r == -ENOMEM || !has_build_id(file))
        return r;
    return load(file, find_in_perf_cache(file), root_fd, NULL);
}

int code_file_open(struct code_file *file)
{
    if (file->tried)
        return 0;
    file->tried = true;
    struct reason reason;
    int r = find_and_load(file, &reason);
    if (r < 0 && r != -ENOMEM)
        file->failure = strdup(reason.text);
    return r == 0 || file->failure ? 0 : -ENOMEM;
}

static bool find_offset(const struct code_mapping *mapping, uint64_t address, uint64_t *offset)
{
    if (!mapping || !mapping->file->bytes || address < mapping->start || address >= mapping->end)
        return false;
    const struct code_file *file = mapping->file;
    *offset = address - mapping->start + mapping->offset;
    return (!file->kernel || image_offset(file->image, address - file->slide, offset)) &&
           *offset < file->size;
}

const uint8_t *code_bytes(const struct code_mapping *mapping, uint64_t address, size_t *size)
{
    uint64_t offset;
    if (!find_offset(mapping, address, &offset))
        return NULL;
    *size = MIN(mapping->file->size - offset, mapping->end - address);
    return mapping->file->bytes + offset;
}

const char *code_symbol(const struct code_mapping *mapping, uint64_t address, uint64_t *into)
{
    uint64_t offset;
    if (!find_offset(mapping, address, &offset) || !mapping->file->image)
        return NULL;
    return image_symbol(mapping->file->image, offset, into);
}

bool code_is_entry_point(const struct code_mapping *mapping, uint64_t address)
{
    uint64_t offset, entry;
    GElf_Ehdr header;
    return find_offset(mapping, address, &offset) && mapping->file->image &&
           gelf_getehdr(image_elf(mapping->file->image), &header) &&
           image_offset(mapping->file->image, header.e_entry & ~UINT64_C(1), &entry) && entry == offset;
}
