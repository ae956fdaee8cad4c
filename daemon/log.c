#include "daemon/log.h"

#define SD_JOURNAL_SUPPRESS_LOCATION

#include <stdarg.h>
#include <stdint.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "lib/base/basics.h"
#include "lib/base/text.h"

/* The variable is inherited, also by a daemon whose stderr goes elsewhere. */
static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char identity[2 * DECIMAL_MAX + 2];
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, identity) == 0;
}

static int send_to_journal(int priority, const struct log_origin *origin, const char *text)
{
    return sd_journal_send("MESSAGE=%s", text, "PRIORITY=%d", priority, "SYSLOG_IDENTIFIER=perfd",
                           "CODE_FILE=%s", origin->file, "CODE_LINE=%d", origin->line, "CODE_FUNC=%s",
                           origin->function, origin->event ? "PERFD_EVENT=%s" : NULL, origin->event, NULL);
}

void log_write(int priority, const struct log_origin *origin, const char *format, ...)
{
    int saved_errno = errno;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    text_add_printable(&line, message, strlen(message));
    const char *text = buffer_string(&line) ?: "out of memory";
    if (!stderr_is_journal() || send_to_journal(priority, origin, text) < 0)
        fprintf(stderr, "perfd: %s\n", text);
    buffer_release(&line);
    errno = saved_errno;
}
