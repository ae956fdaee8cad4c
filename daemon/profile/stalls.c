#define UNWIND_WALKER

#include "daemon/profile/stalls.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "lib/base/basics.h"
#include "lib/symbols/vdso.h"

#define LISTED_PROCESSES_MAX 256

struct mappings {
    struct sampler_mapping *items;
    size_t count, capacity;
};

struct stall {
    struct stalls *owner;
    struct sampler_stall_record record;
    uint64_t period;
    struct mappings mappings;
    bool relisted;
    uint64_t first_page, present; /* a bit for each page */
    struct buffer pages;
};

_Static_assert(SAMPLER_COPY_PAGES <= 64, "a page needs a bit");

static void free_stall(void *value)
{
    struct stall *stall = value;
    free(stall->mappings.items);
    buffer_release(&stall->pages);
    free(stall);
}

static void free_mappings(void *value)
{
    struct mappings *mappings = value;
    if (mappings)
        free(mappings->items);
    free(mappings);
}

static int add_mapping(struct mappings *mappings, const struct sampler_mapping *mapping)
{
    int r = array_reserve(&mappings->items, &mappings->capacity, mappings->count + 1, sizeof *mapping);
    if (r == 0)
        mappings->items[mappings->count++] = *mapping;
    return r;
}

static void begin_stall(struct stalls *stalls, const struct sampler_stall_record *record)
{
    struct stall *stall = malloc(sizeof *stall);
    if (!stall)
        return;
    *stall = (struct stall){stalls, *record, stalls->files->period,
                            .first_page = record->state.registers[UNWIND_SP] / SAMPLER_PAGE};
    stalls->n_stalls++;
    if (map_put(&stalls->waiting, &record->header.id, sizeof record->header.id, stall) < 0)
        free(stall);
}

static void add_page(struct stall *stall, const struct sampler_page_record *record)
{
    uint64_t index = record->address / SAMPLER_PAGE - stall->first_page, at = index * SAMPLER_PAGE;
    if (index >= SAMPLER_COPY_PAGES || at < stall->pages.size ||
        !buffer_reserve(&stall->pages, at + SAMPLER_PAGE - stall->pages.size))
        return;
    memcpy(stall->pages.data + at, record->bytes, SAMPLER_PAGE);
    stall->pages.size = at + SAMPLER_PAGE;
    stall->present |= UINT64_C(1) << index;
}

void stalls_add(struct stalls *stalls, const struct sampler_header *header)
{
    struct stall *stall = map_get(&stalls->waiting, &header->id, sizeof header->id);
    if (!stall && header->type == SAMPLER_STALL)
        begin_stall(stalls, (const struct sampler_stall_record *)header);
    else if (stall && header->type == SAMPLER_MAPPING)
        add_mapping(&stall->mappings, &((const struct sampler_mapping_record *)header)->mapping);
    else if (stall && header->type == SAMPLER_STACK_PAGE)
        add_page(stall, (const struct sampler_page_record *)header);
}

static const struct sampler_mapping *search(const struct mappings *mappings, uint64_t address)
{
    for (size_t i = 0; mappings && i < mappings->count; i++)
        if (address >= mappings->items[i].start && address < mappings->items[i].end)
            return &mappings->items[i];
    return NULL;
}

struct listing {
    const struct stall *stall;
    struct mappings *mappings;
};

static int list_mapping(const struct proc_mapping *line, void *context)
{
    const struct listing *listing = context;
    const struct stall *stall = listing->stall;
    if (!(line->prot & PROT_EXEC))
        return 0;
    struct sampler_place place = {stall->record.jit_file, line->start};
    if (strcmp(line->path, VDSO_NAME) == 0)
        place = (struct sampler_place){SAMPLER_FILE_VDSO, 0};
    else if (line->inode && line->flags == MAP_PRIVATE)
        place = (struct sampler_place){
            code_files_add_mapped(stall->owner->files, (pid_t)stall->record.tid, line), line->offset};
    return place.file
               ? add_mapping(listing->mappings, &(struct sampler_mapping){line->start, line->end, place})
               : 0;
}

/* A process with too many areas to send is hardly short-lived, so procfs will do. */
static const struct sampler_mapping *find_listed(struct stall *stall, uint64_t address)
{
    struct map *listed = &stall->owner->listed;
    const __u64 *key = &stall->record.jit_file;
    const struct sampler_mapping *mapping = search(map_get(listed, key, sizeof *key), address);
    if (mapping || stall->relisted)
        return mapping;
    stall->relisted = true;
    if (map_size(listed) >= LISTED_PROCESSES_MAX)
        map_clear(listed, free_mappings);
    free_mappings(map_remove(listed, key, sizeof *key));
    struct listing listing = {stall, calloc(1, sizeof *listing.mappings)};
    if (!listing.mappings || map_put(listed, key, sizeof *key, listing.mappings) < 0) {
        free(listing.mappings);
        return NULL;
    }
    proc_maps_read((pid_t)stall->record.tid, list_mapping, &listing);
    return search(listing.mappings, address);
}

static const struct sampler_mapping *find_mapping(struct stall *stall, uint64_t address)
{
    return stall->mappings.count ? search(&stall->mappings, address) : find_listed(stall, address);
}

UNWIND_INLINE bool unwind_read(void *process, __u64 address, __u64 *value)
{
    const struct stall *stall = process;
    uint64_t index = address / SAMPLER_PAGE - stall->first_page;
    if (address % sizeof *value || index >= SAMPLER_COPY_PAGES || !(stall->present >> index & 1))
        return false;
    memcpy(value, stall->pages.data + index * SAMPLER_PAGE + address % SAMPLER_PAGE, sizeof *value);
    return true;
}

UNWIND_INLINE bool unwind_is_code(void *process, __u64 address)
{
    return find_mapping(process, address);
}

static bool find_rule(struct stalls *stalls, struct sampler_place place, struct unwind_rule *rule)
{
    *rule = (struct unwind_rule){.kind = UNWIND_NO_TABLE};
    if (place.file & SAMPLER_FILE_JIT)
        return true;
    uint64_t inside = place.offset % UNWIND_BLOCK, block = place.offset - inside;
    struct unwind_table table = {0};
    for (int i = 0; i < UNWIND_CHAIN_MAX && inside >= table.end; i++) {
        struct sampler_place start = {place.file, block + table.end};
        if (bpf_map_lookup_elem(stalls->tables_fd, &start, &table) == 0)
            continue;
        int r = code_files_table(stalls->files, start, &table);
        if (r == -ENOENT) {
            table = (struct unwind_table){.end = UNWIND_BLOCK};
            r = map_put(&stalls->makeshift, &start, sizeof start, NULL);
        }
        if (r < 0)
            return false;
        bpf_map_update_elem(stalls->tables_fd, &start, &table, BPF_NOEXIST);
    }
    *rule = *unwind_find_rule(&table, inside);
    return inside < table.end;
}

static bool walk(struct stall *stall, struct sampler_place *frames, uint32_t *n_frames)
{
    struct unwind_state *state = &stall->record.state;
    struct unwind_rule rule;
    while (*n_frames > 0 && find_rule(stall->owner, frames[*n_frames - 1], &rule)) {
        enum unwind_result result = unwind_step(state, &rule, stall);
        if (result != UNWIND_MORE)
            return result == UNWIND_FINISHED;
        uint64_t address = unwind_address(state);
        const struct sampler_mapping *mapping = find_mapping(stall, address);
        if (!mapping || *n_frames == SAMPLER_USER_FRAMES)
            break;
        frames[(*n_frames)++] =
            (struct sampler_place){mapping->place.file, mapping->place.offset + address - mapping->start};
    }
    return false;
}

bool stalls_finish(struct stalls *stalls, uint64_t id, struct sampler_place *frames, uint32_t *n_frames)
{
    struct stall *stall = map_remove(&stalls->waiting, &id, sizeof id);
    if (!stall)
        return false;
    bool finished = walk(stall, frames, n_frames);
    free_stall(stall);
    return finished;
}

void stalls_expire(struct stalls *stalls, bool all)
{
    for (struct map_entry *entry = stalls->waiting.head, *next; entry; entry = next) {
        next = map_next(entry);
        struct stall *stall = map_value(entry);
        if (all || stall->period < stalls->files->period)
            free_stall(map_remove(&stalls->waiting, map_key(entry), sizeof stall->record.header.id));
    }
    map_clear(&stalls->listed, free_mappings);
    for (struct map_entry *entry = stalls->makeshift.head; entry && !all; entry = map_next(entry))
        bpf_map_delete_elem(stalls->tables_fd, map_key(entry));
    map_clear(&stalls->makeshift, NULL);
}
