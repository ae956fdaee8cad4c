/* What all commands share: options through argp, messages and exit statuses. */
#pragma once

#include <argp.h>

#define EXIT_USAGE 2

/* Parses in order, so that a workload's own options are left alone. Adds --socket, which sets $PERFD_SOCKET.
 * Exits with EXIT_USAGE on wrong usage. */
void usage_parse(const struct argp *argp, int argc, char **argv, void *input);

/* Prints "perfctl: MESSAGE", made safe for a terminal. Returns EXIT_FAILURE. */
int complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Becomes libexec/perfctl-COMMAND, or complains. */
int run_libexec(const char *command, char **argv);
