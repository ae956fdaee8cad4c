/* A hash map from byte strings, which it copies, to pointers. It keeps uthash's macros in one file. */
#pragma once

#include <stddef.h>

struct map_entry;

/* Zeroed is empty. */
struct map {
    struct map_entry *head;
};

/* NULL if the key is absent. */
void *map_get(const struct map *map, const void *key, size_t key_size);

/* Adds the key, or replaces its value. */
int map_put(struct map *map, const void *key, size_t key_size, void *value);

/* Returns the value that the key had, or NULL. */
void *map_remove(struct map *map, const void *key, size_t key_size);

size_t map_size(const struct map *map);

/* Empties the map. `free_value` may be NULL. */
void map_clear(struct map *map, void (*free_value)(void *value));

/* Entries in the order of insertion. To remove one on the way, get its successor first. */
struct map_entry *map_next(const struct map_entry *entry);
void *map_value(const struct map_entry *entry);
const void *map_key(const struct map_entry *entry);
