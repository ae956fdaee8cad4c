#include "lib/base/file.h"

#include "lib/base/basics.h"
#include "lib/base/units.h"

#define READ_SIZE 4096
#define LINE_LIMIT 65536

int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out)
{
    AUTO(closep) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    for (size_t start = out->size; out->size - start <= limit;) {
        char *room = buffer_reserve(out, READ_SIZE);
        if (!room)
            return -ENOMEM;
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, room, out->capacity - out->size - 1));
        if (size < 0)
            return negative_errno();
        room[size] = '\0';
        if (size == 0)
            return 0;
        out->size += (size_t)size;
    }
    return -EFBIG;
}

int file_read_line(int dir_fd, const char *path, char **line)
{
    AUTO(buffer_release) struct buffer contents = {0};
    int r = file_read(dir_fd, path, LINE_LIMIT, &contents);
    if (r < 0)
        return r;
    char *copy = strndup(contents.data, strcspn(contents.data, "\n"));
    if (!copy)
        return -ENOMEM;
    *line = copy;
    return 0;
}

int file_read_number(int dir_fd, const char *path, uint64_t *value)
{
    AUTO(freep) char *line = NULL;
    int r = file_read_line(dir_fd, path, &line);
    return r < 0 ? r : units_parse_number(line, value, NULL);
}

int file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (written < 0)
            return negative_errno();
        done += (size_t)written;
    }
    return 0;
}

uint64_t file_resident_bytes(void)
{
    AUTO(freep) char *line = NULL;
    const char *second = file_read_line(AT_FDCWD, "/proc/self/statm", &line) < 0 ? NULL : strchr(line, ' ');
    return second ? strtoull(second, NULL, 10) * (uint64_t)getpagesize() : 0;
}

struct fd_path file_path_of_fd(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}
