#include <bpf/bpf.h>
#include <elf.h>
#include <inttypes.h>
#include <sys/utsname.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/record/existing.h"

#define FUNCTIONS_MAX 256 /* in a BPF program */
#define NOTES_MAX (64 << 10)

struct kernel_text existing_kernel_text(void)
{
    struct kernel_text text = {0};
    AUTO(fclosep) FILE *symbols = fopen("/proc/kallsyms", "re");
    for (char line[1024]; symbols && fgets(line, sizeof line, symbols);) {
        const char *name = strrchr(line, ' ') ?: line;
        if (strcmp(name, " _text\n") == 0)
            text = (struct kernel_text){"_text", strtoull(line, NULL, 16)};
        if (strcmp(name, " _stext\n") == 0 && !text.symbol)
            text = (struct kernel_text){"_stext", strtoull(line, NULL, 16)};
        if (strcmp(name, " _etext\n") == 0) {
            text.end = strtoull(line, NULL, 16);
            break;
        }
    }
    return text;
}

static void add(struct buffer *out, const struct perfdata_event *tracking, const void *record, size_t size,
                const char *name)
{
    perfdata_add_record(out, record, size, name, &tracking->attr,
                        &(struct perfdata_sample_id){.id = tracking->ids[0]});
}

/* `path` is a file of ELF notes in sysfs. */
static void set_build_id(struct perfdata_mmap2 *record, const char *path)
{
    AUTO(buffer_release) struct buffer notes = {0};
    if (file_read(AT_FDCWD, path, NOTES_MAX, &notes) < 0)
        return;
    Elf64_Nhdr note;
    for (size_t at = 0; at + sizeof note <= notes.size;) {
        memcpy(&note, notes.data + at, sizeof note);
        size_t name = at + sizeof note, value = name + roundup((size_t)note.n_namesz, 4);
        at = value + roundup((size_t)note.n_descsz, 4);
        if (at <= notes.size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(notes.data + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            perfdata_set_build_id(record, (const uint8_t *)notes.data + value, note.n_descsz);
            return;
        }
    }
}

static struct perfdata_mmap2 kernel_mapping(uint64_t start, uint64_t size, const char *notes_path)
{
    struct perfdata_mmap2 record = {{PERF_RECORD_MMAP2, PERF_RECORD_MISC_KERNEL}, -1, 0, start, size};
    set_build_id(&record, notes_path);
    return record;
}

/* Maps each module's name to its file, relative to `folder`. */
static void read_module_files(const char *folder, struct map *files)
{
    AUTO(freep) char *path = NULL;
    if (asprintf(&path, "%s/modules.dep", folder) < 0)
        return;
    AUTO(fclosep) FILE *list = fopen(path, "re");
    AUTO(freep) char *line = NULL;
    for (size_t capacity = 0; list && getline(&line, &capacity, list) > 0;) {
        char *file = strndup(line, strcspn(line, ":"));
        line[strcspn(line, ":")] = '\0';
        char *name = basename(line);
        size_t size = strcspn(name, ".");
        for (char *dash = name; (dash = strchr(dash, '-'));)
            *dash = '_';
        if (!file || map_get(files, name, size) || map_put(files, name, size, file) < 0)
            free(file);
    }
}

static void add_modules(struct buffer *out, const struct perfdata_event *tracking)
{
    AUTO(fclosep) FILE *modules = fopen("/proc/modules", "re");
    struct utsname host;
    if (!modules || uname(&host) < 0)
        return;
    char folder[128];
    snprintf(folder, sizeof folder, "/lib/modules/%s", host.release);
    struct map files = {0};
    read_module_files(folder, &files);

    AUTO(freep) char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, modules) > 0;) {
        int name_size = (int)strcspn(line, " ");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "/sys/module/%.*s/notes/.note.gnu.build-id", name_size, line);
        struct perfdata_mmap2 record = kernel_mapping(strtoull(strstr(line, " 0x") ?: "", NULL, 16),
                                                      strtoull(line + name_size, NULL, 10), path);

        const char *file = map_get(&files, line, (size_t)name_size);
        if (file)
            snprintf(path, sizeof path, "%s/%s", folder, file);
        else
            snprintf(path, sizeof path, "[%.*s]", name_size, line);
        if (record.start)
            add(out, tracking, &record, sizeof record, path);
    }
    map_clear(&files, free);
}

static void add_bpf_program(struct buffer *out, const struct perfdata_event *tracking, uint32_t id)
{
    uint64_t starts[FUNCTIONS_MAX] = {0};
    uint32_t sizes[FUNCTIONS_MAX] = {0};
    struct bpf_prog_info info = {.nr_jited_ksyms = FUNCTIONS_MAX,
                                 .jited_ksyms = (uintptr_t)starts,
                                 .nr_jited_func_lens = FUNCTIONS_MAX,
                                 .jited_func_lens = (uintptr_t)sizes};
    AUTO(closep) int fd = bpf_prog_get_fd_by_id(id);
    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof info}) < 0)
        return;

    uint64_t tag;
    memcpy(&tag, info.tag, sizeof tag);
    char name[64];
    snprintf(name, sizeof name, "bpf_prog_%016" PRIx64 "_%s", be64toh(tag), info.name);
    for (size_t i = 0; i < FUNCTIONS_MAX && starts[i]; i++) {
        struct perfdata_ksymbol record = {
            {PERF_RECORD_KSYMBOL}, starts[i], sizes[i], PERF_RECORD_KSYMBOL_TYPE_BPF};
        add(out, tracking, &record, sizeof record, name);
    }
}

void existing_add_kernel(struct buffer *out, const struct perfdata_event *tracking, struct kernel_text text)
{
    if (!text.symbol || text.end <= text.start)
        return;
    /* The name's end and the offset give a symbol and its address, from which readers find the relocation. */
    struct perfdata_mmap2 record = kernel_mapping(text.start, text.end - text.start, "/sys/kernel/notes");
    record.offset = text.start;
    char name[32];
    snprintf(name, sizeof name, "[kernel.kallsyms]%s", text.symbol);
    add(out, tracking, &record, sizeof record, name);
    add_modules(out, tracking);
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
        add_bpf_program(out, tracking, id);
}
