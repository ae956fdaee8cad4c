#include "lib/symbols/image.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#define SEGMENTS_MAX 32
#define RANK_SIZED 128

struct image {
    Elf *elf;
    struct build_id build_id;
    GElf_Phdr segments[SEGMENTS_MAX];
    size_t n_segments;
    struct symtab symbols;
};

/* libelf's error codes are private, but malloc() leaves its mark in errno. */
static int elf_failure(void)
{
    return errno == ENOMEM ? -ENOMEM : -ENOEXEC;
}

static int read_headers(struct image *image)
{
    size_t n_headers;
    if (elf_kind(image->elf) != ELF_K_ELF || elf_getphdrnum(image->elf, &n_headers) < 0)
        return elf_failure();
    for (size_t i = 0; i < MIN(n_headers, PN_XNUM) && image->n_segments < SEGMENTS_MAX; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(image->elf, (int)i, &header))
            return elf_failure();
        if (header.p_type == PT_LOAD)
            image->segments[image->n_segments++] = header;
    }
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(image->elf, &bytes);
    if (size > 0 && size <= BUILD_ID_MAX) {
        memcpy(image->build_id.bytes, bytes, size);
        image->build_id.size = size;
    }
    return errno == ENOMEM ? -ENOMEM : 0;
}

int image_open(int fd, struct image **image, struct reason *reason)
{
    AUTO(image_freep) struct image *new = calloc(1, sizeof *new);
    if (!new)
        return reason_set(reason, -ENOMEM, "%m");
    elf_version(EV_CURRENT);
    errno = 0;
    new->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    int r = new->elf &&elf_cntl(new->elf, ELF_C_FDREAD) == 0 ? read_headers(new) : elf_failure();
    if (r < 0)
        return reason_set(reason, r, r == -ENOMEM ? "%m" : "not an ELF file, or a damaged one");
    *image = TAKE(new);
    return 0;
}

void image_free(struct image *image)
{
    if (!image)
        return;
    symtab_release(&image->symbols);
    elf_end(image->elf);
    free(image);
}

const struct build_id *image_build_id(const struct image *image)
{
    return &image->build_id;
}

uint64_t image_entry(const struct image *image)
{
    GElf_Ehdr header;
    return gelf_getehdr(image->elf, &header) ? header.e_entry : 0;
}

bool image_address(const struct image *image, uint64_t offset, uint64_t *address)
{
    for (const GElf_Phdr *at = image->segments; at < image->segments + image->n_segments; at++)
        if (offset - at->p_offset < at->p_filesz) {
            *address = offset - at->p_offset + at->p_vaddr;
            return true;
        }
    return false;
}

bool image_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
    for (const GElf_Phdr *at = image->segments; at < image->segments + image->n_segments; at++)
        if (address - at->p_vaddr < at->p_filesz) {
            *offset = address - at->p_vaddr + at->p_offset;
            return true;
        }
    return false;
}

const uint8_t *image_bytes(const struct image *image, uint64_t offset, size_t *size)
{
    size_t total;
    const char *bytes = elf_rawfile(image->elf, &total);
    if (!bytes || offset >= total)
        return NULL;
    *size = total - offset;
    return (const uint8_t *)bytes + offset;
}

/* Of a function's aliases, the one that its callers wrote: "malloc" rather than "__GI___libc_malloc". */
static uint8_t rank_alias(const GElf_Sym *symbol, const char *name, size_t name_size)
{
    return (symbol->st_size ? RANK_SIZED : 0) | (GELF_ST_BIND(symbol->st_info) != STB_LOCAL) << 6 |
           (name[0] != '_') << 5 | (31 - MIN(name_size, 31));
}

/* Assembly often leaves its entry points without a type. "$x" and the like are Arm's markers. */
static bool is_code_label(Elf *elf, const GElf_Sym *symbol, const char *name, GElf_Shdr *section)
{
    return name[0] != '$' && name[0] != '.' && gelf_getshdr(elf_getscn(elf, symbol->st_shndx), section) &&
           section->sh_flags & SHF_EXECINSTR && symbol->st_value - section->sh_addr < section->sh_size;
}

static int add_symbol(struct symtab *table, Elf *elf, const GElf_Sym *symbol, const char *name,
                      size_t name_size)
{
    if (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE || symbol->st_size == 0) {
        GElf_Shdr section;
        if (!is_code_label(elf, symbol, name, &section))
            return 0;
        int r = symtab_add(table, section.sh_addr + section.sh_size, 0, 0, "", 0);
        if (r < 0)
            return r;
    }
    return symtab_add(table, symbol->st_value, symbol->st_size, MAX(1, rank_alias(symbol, name, name_size)),
                      name, name_size);
}

/* The addresses that symbols are wanted for, rising. */
struct wanted {
    uint64_t *addresses;
    uint64_t *passed; /* for each, the start of the last function before it that was left out */
    size_t count;
};

static bool is_wanted(struct wanted *wanted, const GElf_Sym *symbol)
{
    if (!wanted || symbol->st_size == 0)
        return true;
    size_t next = 0;
    for (size_t end = wanted->count; next < end;) {
        size_t middle = next + (end - next) / 2;
        if (wanted->addresses[middle] < symbol->st_value)
            next = middle + 1;
        else
            end = middle;
    }
    if (next == wanted->count)
        return false;
    if (wanted->addresses[next] - symbol->st_value < symbol->st_size)
        return true;
    wanted->passed[next] = MAX(wanted->passed[next], symbol->st_value);
    return false;
}

static int add_section(struct symtab *table, Elf *elf, Elf_Scn *section, const GElf_Shdr *header,
                       struct wanted *wanted)
{
    errno = 0;
    Elf_Data *symbols = elf_getdata(section, NULL);
    Elf_Data *strings = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
    if (!symbols || !strings || !strings->d_buf)
        return errno == ENOMEM ? -ENOMEM : 0;

    GElf_Sym symbol;
    for (int i = 0; i < INT32_MAX && gelf_getsym(symbols, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
            symbol.st_shndx == SHN_UNDEF || symbol.st_name >= strings->d_size || !is_wanted(wanted, &symbol))
            continue;
        const char *name = (const char *)strings->d_buf + symbol.st_name;
        size_t size = strnlen(name, MIN(strings->d_size - symbol.st_name, SYMBOL_NAME_MAX));
        const char *version = memchr(name, '@', size);
        if (version)
            size = version - name;
        int r = size ? add_symbol(table, elf, &symbol, name, size) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_file(struct symtab *table, Elf *elf, struct wanted *wanted)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        int r = add_section(table, elf, section, &header, wanted);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_debug_file(struct image *image, int fd, struct wanted *wanted)
{
    AUTO(image_freep) struct image *debug = NULL;
    int r = image_open(fd, &debug, NULL);
    if (r < 0)
        return r == -ENOMEM ? r : 0;
    if (memcmp(&debug->build_id, &image->build_id, sizeof image->build_id) != 0)
        return 0;
    return add_file(&image->symbols, debug->elf, wanted);
}

static int load(struct image *image, int debug_fd, struct wanted *wanted)
{
    symtab_release(&image->symbols);
    int r = add_file(&image->symbols, image->elf, wanted);
    if (r == 0 && debug_fd >= 0)
        r = add_debug_file(image, debug_fd, wanted);
    /* A function that was left out still ends a symbol without a size. */
    for (size_t i = 0; r == 0 && wanted && i < wanted->count; i++)
        if (wanted->passed[i])
            r = symtab_add(&image->symbols, wanted->passed[i], 1, RANK_SIZED - 1, "", 0);
    if (r == 0)
        r = symtab_sort(&image->symbols);
    if (r < 0)
        symtab_release(&image->symbols);
    return r;
}

int image_load_symbols(struct image *image, int debug_fd)
{
    return load(image, debug_fd, NULL);
}

static int compare_addresses(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

int image_load_symbols_at(struct image *image, int debug_fd, const uint64_t *offsets, size_t n_offsets)
{
    AUTO(freep) uint64_t *room = calloc(n_offsets + 1, 2 * sizeof *room);
    if (!room)
        return -ENOMEM;
    struct wanted wanted = {.addresses = room, .passed = room + n_offsets};
    for (size_t i = 0; i < n_offsets; i++)
        wanted.count += image_address(image, offsets[i], &wanted.addresses[wanted.count]);
    qsort(wanted.addresses, wanted.count, sizeof *room, compare_addresses);
    return load(image, debug_fd, &wanted);
}

const struct symtab *image_symbols(const struct image *image)
{
    return &image->symbols;
}

const char *image_symbol(const struct image *image, uint64_t offset, uint64_t *into)
{
    uint64_t address;
    const struct symbol *symbol =
        image_address(image, offset, &address) ? symtab_find(&image->symbols, address) : NULL;
    if (!symbol)
        return NULL;
    if (into)
        *into = address - symbol->start;
    return symtab_name(&image->symbols, symbol);
}

Elf *image_elf(const struct image *image)
{
    return image->elf;
}
