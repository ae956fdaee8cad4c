#include "lib/base/map.h"

#include <errno.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct map_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static struct map_entry *find(const struct map *map, const void *key, size_t key_size)
{
    struct map_entry *entry;
    HASH_FIND(hh, map->head, key, key_size, entry);
    return entry;
}

void *map_get(const struct map *map, const void *key, size_t key_size)
{
    struct map_entry *entry = find(map, key, key_size);
    return entry ? entry->value : NULL;
}

int map_put(struct map *map, const void *key, size_t key_size, void *value)
{
    struct map_entry *entry = find(map, key, key_size);
    if (!entry) {
        entry = calloc(1, sizeof *entry + key_size + 1);
        if (!entry)
            return -ENOMEM;
        memcpy(entry->key, key, key_size);
        HASH_ADD_KEYPTR(hh, map->head, entry->key, key_size, entry);
        if (!entry->hh.tbl) {
            free(entry);
            return -ENOMEM;
        }
    }
    entry->value = value;
    return 0;
}

void *map_remove(struct map *map, const void *key, size_t key_size)
{
    struct map_entry *entry = find(map, key, key_size);
    if (!entry)
        return NULL;
    void *value = entry->value;
    HASH_DELETE(hh, map->head, entry);
    free(entry);
    return value;
}

size_t map_size(const struct map *map)
{
    return HASH_COUNT(map->head);
}

void map_clear(struct map *map, void (*free_value)(void *value))
{
    struct map_entry *entry = map->head;
    HASH_CLEAR(hh, map->head);
    while (entry) {
        struct map_entry *next = map_next(entry);
        if (free_value)
            free_value(entry->value);
        free(entry);
        entry = next;
    }
}

struct map_entry *map_next(const struct map_entry *entry)
{
    return entry->hh.next;
}

void *map_value(const struct map_entry *entry)
{
    return entry->value;
}

const void *map_key(const struct map_entry *entry)
{
    return entry->key;
}
