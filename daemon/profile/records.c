#include "daemon/profile/records.h"

#include <bpf/bpf.h>

#define PATH_SIZE (SAMPLER_PATH_SIZE + SAMPLER_NAME_MAX + 2)

/* Joins names that come last first. Returns how many there were. */
static size_t join_path(const char *names, const char *end, char path[PATH_SIZE])
{
    size_t count = 0, size = end - names;
    memcpy(path, "/", 2);
    if (size)
        path[size] = '\0';
    for (const char *name = names; name < end; count++) {
        size_t length = strnlen(name, end - name - 1);
        size -= length + 1;
        path[size] = '/';
        memcpy(path + size + 1, name, length);
        name += length + 1;
    }
    return count;
}

/* Marks the topmost ancestor that is wanted, so that cgroups made below it are sampled from their first
 * moment. */
static void choose(const struct record_reader *reader, const struct sampler_cgroup_record *record, char *path,
                   size_t depth)
{
    bool chosen = reader->choose(reader->context, "/");
    for (char *end = path; !chosen && depth > 0; depth--) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        chosen = reader->choose(reader->context, path);
        *end = kept;
    }
    if (chosen)
        bpf_map_update_elem(reader->chosen_fd, &record->ids[depth], &(uint8_t){1}, BPF_ANY);
}

static void read_cgroup(const struct record_reader *reader, const struct sampler_cgroup_record *record,
                        const char *end)
{
    char path[PATH_SIZE];
    size_t depth = join_path(record->names, end, path);
    tally_add_cgroup(reader->tally, record->header.id, path);
    if (reader->choose)
        choose(reader, record, path, depth);
}

static void read_file(const struct record_reader *reader, const struct sampler_file_record *record,
                      const char *end)
{
    char path[PATH_SIZE];
    join_path(record->names, end, path);
    if (!code_files_add(reader->tally->files, record, path))
        bpf_map_delete_elem(reader->described_files_fd, &record->header.id);
}

int record_read(void *reader, void *record, size_t size)
{
    struct tally *tally = ((struct record_reader *)reader)->tally;
    switch (((const struct sampler_header *)record)->type) {
    case SAMPLER_CGROUP:
        read_cgroup(reader, record, (char *)record + size);
        break;
    case SAMPLER_FILE:
    case SAMPLER_JIT:
        read_file(reader, record, (char *)record + size);
        break;
    case SAMPLER_STACK:
        tally_add_stack(tally, record);
        /* libbpf would read on for as long as records come. */
        return tally->n_new == TALLY_CROWDED ? -EAGAIN : 0;
    default:
        stalls_add(tally->stalls, record);
    }
    return 0;
}
