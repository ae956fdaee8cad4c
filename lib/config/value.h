/* The value of one key, from text and back. `field` points to the member that the key describes. */
#pragma once

#include "lib/config/config.h"

/* Replaces a single value, or adds to a list. */
int config_value_assign(const struct config_key *key, void *field, const char *text, struct reason *reason);

/* Frees the value and leaves it zero. */
void config_value_clear(const struct config_key *key, void *field);

void config_value_write(const struct config_key *key, const void *field, struct buffer *out);
