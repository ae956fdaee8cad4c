#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/basics.h"
#include "lib/base/text.h"

void log_message(int priority, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    AUTO(buffer_release) struct buffer line = {0};
    text_add_printable(&line, message, strlen(message));
    fprintf(stderr, "perfd: %s\n", buffer_string(&line) ?: "out of memory");
}
