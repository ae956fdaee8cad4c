#include "cli/usage.h"

#include <fcntl.h>
#include <stdarg.h>

#include "lib/base/basics.h"
#include "lib/base/libexec.h"
#include "lib/base/text.h"

#define OPTION_SOCKET 0x7000

static error_t parse_common(int key, char *argument, struct argp_state *state)
{
    if (key != OPTION_SOCKET)
        return ARGP_ERR_UNKNOWN;
    return setenv("PERFD_SOCKET", argument, 1) < 0 ? errno : 0;
}

/* A socket or file must not get the number of a closed standard stream, or it would get its output too.
 * The stand-in fails as the closed one would, and a workload does not inherit it. */
static void reserve_standard_fds(void)
{
    int fd;
    while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
        ;
    closep(&fd);
}

void usage_parse(const struct argp *argp, int argc, char **argv, void *input)
{
    static const struct argp_option options[] = {
        {"socket", OPTION_SOCKET, "PATH", 0, "The daemon's socket (also $PERFD_SOCKET)", -1},
        {0},
    };
    static const struct argp common = {options, parse_common};
    /* With no parser of its own, the outer argp hands `input` to its first child. */
    const struct argp_child children[] = {{argp}, {&common}, {0}};
    reserve_standard_fds();
    argp_err_exit_status = EXIT_USAGE;
    int error = argp_parse(&(struct argp){.children = children}, argc, argv, ARGP_IN_ORDER, NULL, input);
    if (error)
        exit(complain("%s", strerror(error)));
}

int complain(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    /* It has room for every byte's escape, so that no message needs memory. */
    char room[4 * sizeof message + 1];
    struct buffer line = {room, 0, sizeof room};
    text_add_printable(&line, message, strlen(message));
    fprintf(stderr, "perfctl: %s\n", buffer_string(&line));
    return EXIT_FAILURE;
}

int run_libexec(const char *command, char **argv)
{
    char program[32];
    snprintf(program, sizeof program, "perfctl-%s", command);
    AUTO(freep) char *path = libexec_path(program);
    if (path)
        execv(path, argv);
    return complain("cannot run %s: %m", path ?: program);
}
