/* Configuration: each feature describes its section in a table, and reads a struct of its own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/reason.h"

enum config_type {
    CONFIG_BOOLEAN,  /* bool */
    CONFIG_NUMBER,   /* uint64_t */
    CONFIG_SIZE,     /* uint64_t, bytes */
    CONFIG_DURATION, /* uint64_t, ns */
    CONFIG_STRING,   /* char *, NULL if empty */
    CONFIG_LIST,     /* char **, ending with NULL; assignments add to it, and an empty one clears it */
};

struct config_key {
    const char *name; /* "MaxAge" */
    enum config_type type;
    size_t offset;
    const char *initial; /* the default as a user would type it, or NULL */
    const char *help;    /* whole sentences: the shipped file and the man page are made from them */
    uint64_t min, max;   /* a max of 0 is no limit */
    int (*check)(const char *value, struct reason *reason); /* may be NULL */
};

struct config_section {
    const char *name;              /* "History" */
    size_t size;                   /* of the struct that the offsets point into */
    const struct config_key *keys; /* ends with an empty one */
};

struct config;

/* The section's struct, valid as long as `config`. */
const void *config_get(const struct config *config, const struct config_section *section);
