#include "daemon/stash.h"

#include <sys/mman.h>

#include "daemon/log.h"
#include "daemon/service/service.h"

#define STASH_MAX (UINT64_C(1) << 30)

/* At the start of the file. */
struct place {
    uint64_t offset, size;
};

static struct place read_place(int fd)
{
    struct place place;
    return pread(fd, &place, sizeof place, 0) == sizeof place ? place : (struct place){sizeof place};
}

int stash_open(struct daemon *daemon, const char *name, struct buffer *left)
{
    const struct engine_store *store = service_store(daemon->service);
    if (!store)
        return -ENOENT;
    int fd = store->take(store->context, name);
    if (fd < 0) {
        fd = memfd_create(name, MFD_CLOEXEC);
        store->keep(store->context, name, fd);
        return fd;
    }
    struct place place = read_place(fd);
    char *room = place.size <= STASH_MAX ? buffer_reserve(left, place.size) : NULL;
    if (room && pread(fd, room, place.size, (off_t)place.offset) == (ssize_t)place.size)
        left->size += place.size;
    else
        log_warning("cannot take over the last process's %s", name);
    return fd;
}

void stash_write(int fd, const char *name, const struct buffer *bytes)
{
    struct place old = read_place(fd);
    bool fits_before = sizeof old + bytes->size <= old.offset;
    struct place place = {fits_before ? sizeof place : old.offset + old.size, bytes->size};
    errno = ENOMEM;
    if (bytes->failed || pwrite(fd, bytes->data, bytes->size, (off_t)place.offset) != (ssize_t)bytes->size ||
        pwrite(fd, &place, sizeof place, 0) != sizeof place)
        log_warning("cannot keep the %s for a restart: %s", name, strerror(errno));
}
