#include "cli/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/clock.h"

#define INTERVAL_NS (200 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

void progress_show(struct progress *progress, const char *format, ...)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE), due_ns = progress->due_ns;
    if (now_ns < due_ns)
        return;
    progress->due_ns = now_ns + INTERVAL_NS;
    if (due_ns == 0 || !isatty(STDERR_FILENO))
        return;
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, ERASE_LINE "%s", line);
    progress->shown = true;
}

void progress_clear(struct progress *progress)
{
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
    progress->shown = false;
}
