#include "daemon/socket/inbox.h"

#include <ctype.h>

#include "lib/varlink/message.h"

#define READ_MIN 1000

void passed_fds_release(struct passed_fds *passed)
{
    for (size_t i = 0; i < passed->count; i++)
        closep(&passed->fds[i]);
    free(passed->fds);
    *passed = (struct passed_fds){0};
}

static void keep_fds(struct passed_fds *passed, struct msghdr *message)
{
    passed->incomplete |= (message->msg_flags & MSG_CTRUNC) != 0;
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return;
    if (!passed->fds)
        passed->fds = calloc(VARLINK_FDS_MAX, sizeof(int));
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
        if (passed->fds && passed->count < VARLINK_FDS_MAX) {
            passed->fds[passed->count++] = fd;
        } else {
            passed->incomplete = true;
            close(fd);
        }
    }
}

int inbox_read(struct inbox *inbox, int fd, bool with_fds)
{
    struct buffer *bytes = &inbox->bytes;
    if (inbox->start > 0) {
        memmove(bytes->data, bytes->data + inbox->start, bytes->size -= inbox->start);
        inbox->searched -= inbox->start;
        inbox->start = 0;
    }
    char *room = buffer_reserve(bytes, inbox->skipping ? 64 * READ_MIN : READ_MIN);
    if (!room)
        return -ENOMEM;

    _Alignas(struct cmsghdr) char control[CMSG_SPACE(VARLINK_FDS_MAX * sizeof(int))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){room, bytes->capacity - bytes->size - 1},
        .msg_iovlen = 1,
        .msg_control = with_fds ? control : NULL,
        .msg_controllen = with_fds ? sizeof control : 0,
    };
    ssize_t size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 ? negative_errno() : 0;
    bytes->size += (size_t)size;

    /* The kernel may put earlier writes in front of one that has fds, but never later ones behind it. So they
     * belong to the request that holds the last byte. */
    if (with_fds && (message.msg_controllen > 0 || message.msg_flags & MSG_CTRUNC)) {
        inbox->later_at = bytes->size - 1;
        keep_fds(memchr(room, 0, (size_t)size - 1) ? &inbox->later : &inbox->first, &message);
    }
    return (int)size;
}

/* Moves past the request that ends at `end`. */
static struct passed_fds advance(struct inbox *inbox, size_t end)
{
    struct passed_fds fds = inbox->first;
    inbox->first = (struct passed_fds){0};
    inbox->start = inbox->searched = end + 1;
    bool has_later = inbox->later.count > 0 || inbox->later.incomplete;
    if (has_later && !memchr(inbox->bytes.data + inbox->start, 0, inbox->later_at - inbox->start)) {
        inbox->first = inbox->later;
        inbox->later = (struct passed_fds){0};
    }
    return fds;
}

int inbox_next(struct inbox *inbox, const char **text, size_t *size, struct passed_fds *fds)
{
    while (inbox->searched < inbox->bytes.size) {
        const char *data = inbox->bytes.data;
        const char *nul = memchr(data + inbox->searched, 0, inbox->bytes.size - inbox->searched);
        size_t start = inbox->start, end = nul ? (size_t)(nul - data) : inbox->bytes.size;
        bool reported = inbox->skipping, too_long = reported || end - start > VARLINK_REQUEST_MAX;
        inbox->skipping = too_long && !nul;
        inbox->searched = end;
        if (inbox->skipping)
            inbox->start = end;

        AUTO(passed_fds_release)
        struct passed_fds passed = nul ? advance(inbox, end) : (struct passed_fds){0};
        if (too_long && !reported)
            return -EMSGSIZE;
        if (nul && !too_long) {
            *text = data + start;
            *size = end - start;
            *fds = passed;
            passed = (struct passed_fds){0};
            return 1;
        }
    }
    return 0;
}

bool inbox_has_text(const struct inbox *inbox)
{
    for (size_t i = inbox->start; i < inbox->bytes.size; i++)
        if (!isspace((unsigned char)inbox->bytes.data[i]))
            return true;
    return false;
}

void inbox_shrink(struct inbox *inbox)
{
    if (inbox->start < inbox->bytes.size)
        return;
    buffer_release(&inbox->bytes);
    inbox->start = inbox->searched = 0;
}

void inbox_release(struct inbox *inbox)
{
    passed_fds_release(&inbox->first);
    passed_fds_release(&inbox->later);
    buffer_release(&inbox->bytes);
    *inbox = (struct inbox){0};
}
