#include "daemon/record/identify.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/basics.h"
#include "lib/symbols/buildid.h"
#include "lib/symbols/rooted.h"
#include "lib/symbols/vdso.h"

#define DELETED " (deleted)"
#define VERSIONS_MAX 65536

struct version {
    struct build_id id;
    struct timespec changed;
};

void identifier_release(struct identifier *identifier)
{
    parser_stop(&identifier->parser);
    mapped_finder_release(&identifier->finder);
    map_clear(&identifier->versions, free);
    map_clear(&identifier->batch, free);
}

/* Takes over `fd`, which may be negative errno. */
static struct build_id read_id(struct identifier *identifier, int fd)
{
    AUTO(closep) int file = fd;
    AUTO(buffer_release) struct buffer answer = {0};
    struct parser_question question = {PARSE_BUILD_ID, ++identifier->n_questions, &file, 1};
    int r = file < 0 ? file : parser_ask(&identifier->parser, &question, &answer);
    struct build_id id = {0};
    if (r == 0 && answer.size == sizeof id)
        memcpy(&id, answer.data, sizeof id);
    /* Otherwise the file would keep its disk busy for as long as the recording lasts. */
    if (r == 0)
        parser_ask(&identifier->parser, &(struct parser_question){PARSE_RELEASE}, &answer);
    else if (r != -ENOEXEC)
        identifier->error = r;
    return id;
}

/* A cache that is short of memory stays as it is. */
static void remember(struct map *map, const void *key, size_t key_size, const struct version *version)
{
    free(map_remove(map, key, key_size));
    struct version *copy = malloc(sizeof *copy);
    if (copy && map_put(map, key, key_size, copy) == 0)
        *copy = *version;
    else
        free(copy);
}

/* `found` is an O_PATH fd, or -1 for the vDSO. */
static struct version version_of(struct identifier *identifier, int found)
{
    struct stat status = {0};
    if (found >= 0 && fstat(found, &status) < 0)
        return (struct version){0};
    uint64_t key[] = {status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                      status.st_ctim.tv_nsec};
    const struct version *known = map_get(&identifier->versions, key, sizeof key);
    if (known)
        return *known;

    struct version version = {read_id(identifier, found < 0 ? vdso_open() : rooted_open(found)),
                              status.st_ctim};
    if (map_size(&identifier->versions) >= VERSIONS_MAX)
        map_clear(&identifier->versions, free);
    remember(&identifier->versions, key, sizeof key, &version);
    return version;
}

/* What was found for one record of a batch holds for the others that came after the file's last change. */
static int find_id(struct identifier *identifier, const struct perfdata_mmap2 *mapping, uint64_t time,
                   struct build_id *id)
{
    const char *key = (const char *)mapping + offsetof(struct perfdata_mmap2, major);
    size_t key_size = (size_t)(strchr(mapping->path, '\0') - key);
    const struct version *known = map_get(&identifier->batch, key, key_size);
    if (known && !mapped_is_after(&identifier->finder, known->changed, time)) {
        *id = known->id;
        return 0;
    }

    AUTO(closep) int found = mapped_find(&identifier->finder, mapping, time);
    if (found < 0)
        return found;
    struct version version = version_of(identifier, found);
    if (mapped_has_own_number(found))
        remember(&identifier->batch, key, key_size, &version);
    *id = version.id;
    return 0;
}

/* A program's data counts too: unwinders need all its mappings to be of one file. */
static bool may_be_program(const struct perfdata_mmap2 *mapping)
{
    return mapping->inode && mapping->path[0] == '/' &&
           (mapping->prot & PROT_EXEC || !(mapping->flags & MAP_SHARED));
}

void identifier_add_mapping(void *context, const union perfdata_record *record, bool first,
                            struct buffer *out)
{
    struct identifier *identifier = context;
    if (first)
        map_clear(&identifier->batch, free);
    struct perfdata_sample_id sample_id;
    if (perfdata_parse_record(identifier->attr, record, &sample_id) < 0) {
        buffer_add(out, record, record->header.size);
        return;
    }

    struct perfdata_mmap2 mapping = record->mmap2;
    const char *path = record->mmap2.path;
    char marked[PATH_MAX + sizeof DELETED];
    struct build_id id = {0};
    /* A 32-bit process has another vDSO than the daemon. */
    if (strcmp(path, VDSO_NAME) == 0 && mapping.start > UINT32_MAX) {
        id = version_of(identifier, -1).id;
    } else if (may_be_program(&record->mmap2) &&
               find_id(identifier, &record->mmap2, sample_id.time, &id) < 0 && !strstr(path, DELETED)) {
        snprintf(marked, sizeof marked, "%s" DELETED, path);
        path = marked;
    }
    perfdata_set_build_id(&mapping, id.bytes, id.size);
    perfdata_add_record(out, &mapping, sizeof mapping, path, identifier->attr, &sample_id);
}
