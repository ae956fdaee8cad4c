/* Configuration files. A failure names the file and line. One thread at a time: inih has global options. */
#pragma once

#include "lib/config/config.h"

/* `text` has a NUL after its `size` bytes. */
int config_read_text(struct config *config, const char *name, const char *text, size_t size,
                     struct reason *reason);

/* Reads `path`, and then the files in `path`.d that end in .conf, in the order of their names. */
int config_read_files(struct config *config, const char *path, bool must_exist, struct reason *reason);
