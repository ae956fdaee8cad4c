/* Sections with a key of each type, for the tests and the fuzzer of lib/config. */
#pragma once

#include "lib/base/clock.h"
#include "lib/config/reader.h"

struct sample {
    bool on;
    uint64_t count, size, age;
    char *name, *events;
    char **paths;
};

static const struct config_key sample_keys[] = {
    {"On", CONFIG_BOOLEAN, offsetof(struct sample, on), "yes", "A switch."},
    {"Count", CONFIG_NUMBER, offsetof(struct sample, count), "7", "A number.", .min = 1, .max = 1000},
    {"Size", CONFIG_SIZE, offsetof(struct sample, size), NULL, "A size."},
    {"MaxAge", CONFIG_DURATION, offsetof(struct sample, age), "1h", "A time span.", .min = NS_PER_S},
    {"Name", CONFIG_STRING, offsetof(struct sample, name), "first", "A text."},
    {"Events", CONFIG_JOINED, offsetof(struct sample, events), NULL, "Events."},
    {"Paths", CONFIG_LIST, offsetof(struct sample, paths), "/a /b", "A list."},
    {0},
};

static const struct config_section sample_section = {"Sample", sizeof(struct sample), sample_keys};
static const struct config_section other_section = {"Other", 1, sample_keys + ARRAY_SIZE(sample_keys) - 1};

/* NULL, with a reason, if the text is refused. */
static inline struct config *sample_read(const char *text, size_t size, struct reason *reason)
{
    static const struct config_section *const sections[] = {&sample_section, &other_section, NULL};
    AUTO(config_freep) struct config *config = NULL;
    if (config_new(sections, &config, reason) < 0 || config_read_text(config, "file", text, size, reason) < 0)
        return NULL;
    return TAKE(config);
}
