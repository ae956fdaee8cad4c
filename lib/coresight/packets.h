/* Lists a recording's packets, for which no images are needed. */
#pragma once

#include "lib/coresight/fragments.h"

struct packet_hooks {
    void (*fragment)(void *context, const struct fragment *fragment);
    /* `index` counts the unit's own bytes in the fragment. `text` is libopencsd's. */
    void (*packet)(void *context, const struct fragment *fragment, uint32_t index, const char *text);
    void (*gap)(void *context, const struct fragment *fragment, enum gap gap);
    int (*progress)(void *context, uint64_t done, uint64_t total); /* an error ends the listing */
    void *context;
};

/* `reason` is set unless the error is -ENOMEM or a hook's. */
int packets_list(const struct recording *recording, const struct packet_hooks *hooks, struct reason *reason);
