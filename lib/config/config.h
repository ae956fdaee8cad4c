/* Configuration: each feature describes its section in a table, and reads a struct of its own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/basics.h"
#include "lib/base/buffer.h"
#include "lib/base/reason.h"

/*
 * A later assignment replaces an earlier one, and an empty one brings back the default, but for strings and
 * lists, which it clears. In a list, the first assignment replaces the default and later ones add to it.
 */
enum config_type {
    CONFIG_BOOLEAN,  /* bool */
    CONFIG_NUMBER,   /* uint64_t */
    CONFIG_SIZE,     /* uint64_t, bytes */
    CONFIG_DURATION, /* uint64_t, ns */
    CONFIG_STRING,   /* char *, NULL if empty */
    CONFIG_LIST,     /* char **, never NULL, ending with NULL; typed with spaces or commas between items */
    CONFIG_JOINED,   /* char *, NULL if empty: a list with a syntax of its own, joined with commas */
};

struct config_key {
    const char *name; /* "MaxAge" */
    enum config_type type;
    size_t offset;
    const char *initial; /* the default as a user would type it, or NULL */
    const char *help;    /* whole sentences: the shipped file and the man page are made from them */
    uint64_t min, max;   /* a max of 0 is no limit */
    /* May be NULL. Sees each value that is not empty, or each item of a CONFIG_LIST, maybe off the loop. */
    int (*check)(const char *value, struct reason *reason);
};

struct config_section {
    const char *name;              /* "History" */
    size_t size;                   /* of the struct that the offsets point into */
    const struct config_key *keys; /* ends with an empty one */
};

struct config;

/* The section's struct, valid as long as `config`. */
const void *config_get(const struct config *config, const struct config_section *section);

/* `sections` ends with NULL. Each key starts with its default. */
int config_new(const struct config_section *const *sections, struct config **config, struct reason *reason);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

/* One assignment. Names are taken in any letter case. After a failure a list may hold some of the items. */
int config_set(struct config *config, const char *section, const char *key, const char *value,
               struct reason *reason);

/* Writes a file that reads back the same: each key under its help, as a comment if nothing assigned it. */
void config_dump(const struct config *config, struct buffer *out);
