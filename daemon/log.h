/* Messages for the journal when systemd started the daemon, else for stderr. Any thread; errno is kept. */
#pragma once

#include <stddef.h>
#include <syslog.h>

struct log_origin {
    const char *file, *function;
    int line;
    const char *event; /* the journal's PERFD_EVENT, for the messages that programs look for; or NULL */
};

void log_write(int priority, const struct log_origin *origin, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define log_event(priority, event, ...)                                                                      \
    log_write(priority, &(struct log_origin){__FILE__, __func__, __LINE__, event}, __VA_ARGS__)
#define log_message(priority, ...) log_event(priority, NULL, __VA_ARGS__)
#define log_error(...) log_message(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, __VA_ARGS__)
