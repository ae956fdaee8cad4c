#include "lib/trace/lines.h"

#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "lib/base/basics.h"

int lines_init(struct lines *lines, int output, size_t read_size)
{
    struct stat status;
    if (fstat(output, &status) < 0)
        return negative_errno();
    *lines = (struct lines){.output = output, .to_file = S_ISREG(status.st_mode)};
    return buffer_reserve(&lines->held, read_size) ? 0 : -ENOMEM;
}

void lines_release(struct lines *lines)
{
    buffer_release(&lines->held);
}

ssize_t lines_read(struct lines *lines, int input)
{
    struct buffer *held = &lines->held;
    if (lines->whole) {
        held->size -= lines->whole;
        memmove(held->data, held->data + lines->whole, held->size);
        lines->sent = lines->whole = 0;
    }
    if (held->size > LINES_LENGTH_MAX)
        return -EMSGSIZE;
    char *room = buffer_reserve(held, 1);
    if (!room)
        return -ENOMEM;

    /* One byte stays free for lines_end(). */
    ssize_t size = read(input, room, held->capacity - held->size - 1);
    if (size < 0)
        return errno == EINTR ? -EAGAIN : negative_errno();
    held->size += (size_t)size;
    const char *last = memrchr(room, '\n', (size_t)size);
    if (last)
        lines->whole = (size_t)(last + 1 - held->data);
    return size;
}

void lines_end(struct lines *lines)
{
    if (lines->held.size > lines->whole && lines->held.data[lines->held.size - 1] != '\n')
        lines->held.data[lines->held.size++] = '\n';
    lines->whole = lines->held.size;
}

static size_t next_piece(const struct lines *lines)
{
    const char *start = lines->held.data + lines->sent;
    size_t left = lines->whole - lines->sent;
    if (lines->to_file || left <= PIPE_BUF)
        return left;
    const char *end = memrchr(start, '\n', PIPE_BUF) ?: memchr(start, '\n', left);
    return (size_t)(end + 1 - start);
}

static void cut_partial_line(const struct lines *lines)
{
    const char *last = memrchr(lines->held.data, '\n', lines->sent);
    off_t partial = lines->held.data + lines->sent - (last ? last + 1 : lines->held.data);
    if (partial > 0)
        (void)!ftruncate(lines->output, lseek(lines->output, 0, SEEK_CUR) - partial);
}

int lines_write(struct lines *lines)
{
    while (lines->sent < lines->whole) {
        /* O_NONBLOCK is no choice: it would apply to the shell and the workload too. */
        if (!lines->to_file && poll(&(struct pollfd){lines->output, POLLOUT}, 1, 0) <= 0)
            return -EAGAIN;
        ssize_t size =
            TEMP_FAILURE_RETRY(write(lines->output, lines->held.data + lines->sent, next_piece(lines)));
        if (size < 0) {
            int error = negative_errno();
            if (lines->to_file)
                cut_partial_line(lines);
            return error;
        }
        lines->sent += (size_t)size;
    }
    return 0;
}
