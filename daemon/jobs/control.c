#include "daemon/jobs/control.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

/* perf also obeys a command with no newline. To tell that from a split one, wait this long for the rest. */
#define PATIENCE_NS (500 * NS_PER_MS)

struct channel {
    int fd;
    bool is_socket;
};

struct control {
    struct channel commands, acks;
    struct fdset_entry *entry;
    struct event *resume, *patience;
    bool paused;
    char input[1024];
    size_t size, used;
    struct control_parser parser;
    void (*obey)(void *context, struct control *control, const struct control_command *command);
    void *context;
};

/* A socket's flags are shared with the client, so they are left alone. */
static int channel_prepare(struct channel *channel, struct reason *reason)
{
    struct stat status;
    if (fstat(channel->fd, &status) < 0)
        return reason_set(reason, negative_errno(), "cannot use the control pipe: %m");
    channel->is_socket = S_ISSOCK(status.st_mode);
    if (channel->is_socket)
        return 0;
    if (!S_ISFIFO(status.st_mode) && !S_ISCHR(status.st_mode) && !S_ISREG(status.st_mode))
        return reason_set(reason, -EINVAL, "a control pipe must be a pipe, a FIFO or a socket");
    if (fcntl(channel->fd, F_SETFL, fcntl(channel->fd, F_GETFL) | O_NONBLOCK) < 0)
        return reason_set(reason, negative_errno(), "cannot use the control pipe: %m");
    return 0;
}

static void obey_input(struct control *control)
{
    struct control_command command;
    while (!control->paused && control->used < control->size)
        if (control_parser_feed(&control->parser, control->input[control->used++], &command))
            control->obey(control->context, control, &command);
    if (control->paused)
        return;
    if (control->parser.size > 0) {
        struct timeval patience = clock_timeval(PATIENCE_NS);
        event_add(control->patience, &patience);
    }
    /* One read a turn, so that a flood holds nobody up. Resuming finds what is left. */
    fdset_set_paused(control->entry, false);
}

static void on_resume(int fd, short what, void *context)
{
    obey_input(context);
}

static void on_patience(int fd, short what, void *context)
{
    struct control *control = context;
    struct control_command command;
    if (control_parser_flush(&control->parser, &command))
        control->obey(control->context, control, &command);
}

static void on_readable(void *context, int fd)
{
    struct control *control = context;
    ssize_t size = control->commands.is_socket ? recv(fd, control->input, sizeof control->input, MSG_DONTWAIT)
                                               : read(fd, control->input, sizeof control->input);
    if (size <= 0)
        return;
    control->size = (size_t)size;
    control->used = 0;
    fdset_set_paused(control->entry, true);
    obey_input(control);
}

static void on_destroy(void *context, int fd)
{
    struct control *control = context;
    if (control->resume)
        event_free(control->resume);
    if (control->patience)
        event_free(control->patience);
    closep(&control->acks.fd);
    free(control);
}

int control_new(struct event_base *base, struct fdset *set, int command_fd, int ack_fd,
                void (*obey)(void *context, struct control *control, const struct control_command *command),
                void *context, struct control **control, struct reason *reason)
{
    struct control *made = malloc(sizeof *made);
    if (!made) {
        close(command_fd);
        closep(&ack_fd);
        return reason_set(reason, -ENOMEM, "%m");
    }
    *made = (struct control){.commands = {command_fd}, .acks = {ack_fd}, .obey = obey, .context = context};
    int r = fdset_add(set, command_fd, FDSET_POLLED | FDSET_OUTLIVES_WRITERS,
                      &(struct fdset_hooks){on_readable, on_destroy, made}, &made->entry);
    if (r < 0)
        return reason_set(reason, r, "a control pipe must be a pipe, a FIFO or a socket: %m");

    made->resume = event_new(base, -1, 0, on_resume, made);
    made->patience = evtimer_new(base, on_patience, made);
    r = made->resume && made->patience ? channel_prepare(&made->commands, reason)
                                       : reason_set(reason, -ENOMEM, "%m");
    if (r == 0 && ack_fd >= 0)
        r = channel_prepare(&made->acks, reason);
    if (r < 0) {
        fdset_remove(made->entry);
        return r;
    }
    control_set_paused(made, true);
    *control = made;
    return 0;
}

void control_set_paused(struct control *control, bool paused)
{
    if (control->paused == paused)
        return;
    control->paused = paused;
    if (paused) {
        fdset_set_paused(control->entry, true);
        event_del(control->patience);
    } else {
        event_active(control->resume, 0, 0);
    }
}

/* As with perf, an acknowledgement is lost if nobody reads them and the pipe is full. */
void control_acknowledge(struct control *control)
{
    if (control->acks.is_socket)
        send(control->acks.fd, CONTROL_ACK, sizeof CONTROL_ACK, MSG_DONTWAIT | MSG_NOSIGNAL);
    else if (control->acks.fd >= 0)
        file_write_all(control->acks.fd, CONTROL_ACK, sizeof CONTROL_ACK);
}
