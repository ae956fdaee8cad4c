#include "lib/base/reason.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void reason_format(struct reason *reason, int error, const char *format, ...)
{
    if (!reason)
        return;
    struct reason fresh;
    va_list arguments;
    va_start(arguments, format);
    errno = -error;
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *reason = fresh;
}
