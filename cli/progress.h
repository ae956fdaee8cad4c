/* One line on stderr that tells how far a long command is. It shows only on a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed is ready. */
struct progress {
    uint64_t due_ns;
    bool shown;
};

/* Cheap to call often: it draws a few times a second, and not at all in the first moments. */
void progress_show(struct progress *progress, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Suits AUTO(). */
void progress_clear(struct progress *progress);
