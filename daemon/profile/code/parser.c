#include "daemon/profile/code/parser.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/base/libexec.h"

#define PATIENCE_S 20

static int receive(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(recv(fd, (char *)bytes + done, size - done, 0));
        if (got <= 0)
            return -EPIPE;
        done += got;
    }
    return 0;
}

static int spawn(char *path, int socket, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigset_t unblocked;
    sigemptyset(&unblocked);
    /* In a group of its own, a Ctrl-C that is meant for the daemon leaves it to finish the last profiles. */
    int error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK)
 ?: posix_spawnattr_setsigmask(&attributes, &unblocked)
                    ?: posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO)
                    ?: posix_spawn_file_actions_addclosefrom_np(&actions, STDOUT_FILENO)
                    ?: posix_spawn(pid, path, &actions, &attributes, (char *[]){path, NULL}, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -error;
}

int parser_start(struct parser *parser, struct reason *reason)
{
    AUTO(freep) char *path = libexec_path(PARSE_PROGRAM);
    int pair[2];
    if (!path || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return reason_set(reason, negative_errno(), "cannot start " PARSE_PROGRAM ": %m");
    AUTO(closep) int ours = pair[0];
    struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    pid_t pid = 0;
    int r = spawn(path, pair[1], &pid);
    close(pair[1]);
    if (r < 0)
        return reason_set(reason, r, "cannot start %s: %m", path);

    *parser = (struct parser){.pid = pid, .socket = take_fd(&ours)};
    struct parse_reply greeting;
    r = receive(parser->socket, &greeting, sizeof greeting) ?: greeting.error;
    if (r < 0) {
        parser_stop(parser);
        return reason_set(reason, r, "%s could not give up its privileges: %m", path);
    }
    return 0;
}

void parser_stop(struct parser *parser)
{
    if (!parser->pid)
        return;
    close(parser->socket);
    kill(parser->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(parser->pid, NULL, 0));
    *parser = (struct parser){0};
}

static int send_question(int socket, const struct parser_question *question)
{
    struct parse_request request = {question->operation, question->n_offsets, question->file};
    struct iovec pieces[] = {{&request, sizeof request},
                             {(void *)question->offsets, question->n_offsets * sizeof *question->offsets}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = ARRAY_SIZE(pieces)};
    size_t fd_bytes = question->n_fds * sizeof(int);
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(2 * sizeof(int))];
    } control = {.room = ""};
    if (fd_bytes) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), question->fds, fd_bytes);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_bytes);
    }
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    return sent == (ssize_t)(sizeof request + pieces[1].iov_len) ? 0 : -EPIPE;
}

static int converse(int socket, const struct parser_question *question, struct buffer *answer)
{
    struct parse_reply reply;
    if (send_question(socket, question) < 0 || receive(socket, &reply, sizeof reply) < 0 ||
        reply.size > PARSE_REPLY_MAX)
        return -EPIPE;
    char *room = buffer_reserve(answer, reply.size);
    if (!room || receive(socket, room, reply.size) < 0)
        return -EPIPE;
    answer->size = reply.size;
    return reply.error == 0 ? 0 : reply.error == -ENOMEM ? -ENOMEM : -ENOEXEC;
}

int parser_ask(struct parser *parser, const struct parser_question *question, struct buffer *answer)
{
    if (question->n_offsets > PARSE_OFFSETS_MAX)
        return -E2BIG;
    /* A program that has run for a while may have died of something else than this file. */
    for (bool fresh = false; !fresh;) {
        fresh = !parser->pid;
        int r = fresh ? parser_start(parser, NULL) : 0;
        if (r < 0)
            return r;
        buffer_release(answer);
        r = converse(parser->socket, question, answer);
        if (r != -EPIPE)
            return r;
        parser_stop(parser);
    }
    return -ENOEXEC;
}
