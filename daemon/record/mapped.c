#include "daemon/record/mapped.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/events/evlist.h"
#include "lib/perfdata/ring.h"
#include "lib/record/attrs.h"
#include "lib/symbols/rooted.h"

void mapped_finder_init(struct mapped_finder *finder, pid_t client)
{
    int root = rooted_find_root(client);
    *finder = (struct mapped_finder){root >= 0, root, clock_ns(CLOCK_REALTIME_COARSE)};
}

void mapped_finder_release(struct mapped_finder *finder)
{
    if (finder->has_client_root)
        close(finder->client_root);
    *finder = (struct mapped_finder){0};
}

/* No call reads the records' clock. But an event that reports mappings reports that of its own ring. */
static void compare_clocks(struct mapped_finder *finder)
{
    struct perf_event_attr attr = attrs_dummy();
    attr.mmap_data = attr.sample_id_all = 1;
    attr.sample_type = PERF_SAMPLE_TIME;
    AUTO(closep) int fd = evspec_open("dummy", &attr, 0, -1, -1, 0, NULL);
    struct ring ring = {0};
    if (fd < 0 || ring_map(&ring, fd, (size_t)getpagesize(), false) < 0)
        return;
    uint64_t now = clock_ns(CLOCK_REALTIME);
    struct perfdata_sample_id id;
    if (ring_unread(&ring).size > 0 && perfdata_parse_record(&attr, (const void *)ring.data, &id) == 0) {
        finder->wall_ns = now;
        finder->record_ns = id.time;
    }
    ring_unmap(&ring);
}

/* A file can be overwritten in place, and a new one often gets the inode number of the one just removed. */
bool mapped_is_after(struct mapped_finder *finder, struct timespec change, uint64_t time)
{
    uint64_t changed_ns = (uint64_t)change.tv_sec * NS_PER_S + (uint64_t)change.tv_nsec;
    uint64_t now = clock_ns(CLOCK_REALTIME);
    /* A time that is yet to come is a file server's, and tells nothing. */
    if (!time || changed_ns < finder->began_ns || changed_ns > now)
        return false;
    if (now - finder->wall_ns > NS_PER_S)
        compare_clocks(finder);
    return !finder->wall_ns || changed_ns > finder->wall_ns + (time - finder->record_ns);
}

static bool is_on(int fd, uint32_t type)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && (uint32_t)system.f_type == type;
}

bool mapped_has_own_number(int fd)
{
    return !is_on(fd, BTRFS_SUPER_MAGIC);
}

/* On these, stat() gives another device than the records do. */
static bool is_layered(int fd)
{
    return is_on(fd, OVERLAYFS_SUPER_MAGIC) || is_on(fd, BTRFS_SUPER_MAGIC);
}

/* An overlay may put its layer into the high bits. */
static bool has_number(const struct stat *status, const struct perfdata_mmap2 *mapping)
{
    return (uint32_t)status->st_ino == (uint32_t)mapping->inode;
}

static bool has_path(int fd, const char *path)
{
    char target[PATH_MAX] = "";
    return readlink(file_path_of_fd(fd).text, target, sizeof target - 1) > 0 && strcmp(target, path) == 0;
}

static int find_in_task(struct mapped_finder *finder, pid_t tid, const struct perfdata_mmap2 *mapping,
                        uint64_t time)
{
    AUTO(closep) int fd = rooted_find_mapped(tid, mapping->start, mapping->start + mapping->size);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -ESTALE;
    /* After a copy-up, an overlay shows another number too. */
    bool same = has_number(&status, mapping) || (is_layered(fd) && has_path(fd, mapping->path) &&
                                                 !mapped_is_after(finder, status.st_ctim, time));
    /* Removing a file moves its ctime, so only mtime tells of a library that was rebuilt and loaded again. */
    return same && !mapped_is_after(finder, status.st_mtim, time) ? take_fd(&fd) : -ESTALE;
}

static int find_under(struct mapped_finder *finder, int root, const struct perfdata_mmap2 *mapping,
                      uint64_t time)
{
    AUTO(closep) int fd = root < 0 ? root : rooted_find(root, mapping->path);
    struct stat status;
    bool same = fd >= 0 && fstat(fd, &status) == 0 && has_number(&status, mapping) &&
                (status.st_dev == makedev(mapping->major, mapping->minor) || is_layered(fd)) &&
                !mapped_is_after(finder, status.st_ctim, time);
    return same ? take_fd(&fd) : -ESTALE;
}

int mapped_find(struct mapped_finder *finder, const struct perfdata_mmap2 *mapping, uint64_t time)
{
    int fd = find_in_task(finder, mapping->pid, mapping, time);
    /* A main thread that has exited shows no mappings. */
    if (fd < 0 && mapping->tid != mapping->pid)
        fd = find_in_task(finder, mapping->tid, mapping, time);
    if (fd >= 0)
        return fd;

    /* The mapping may have been split since, or the process may have gone. */
    AUTO(closep) int root = rooted_find_root(mapping->tid);
    fd = find_under(finder, root, mapping, time);
    return fd < 0 && finder->has_client_root ? find_under(finder, finder->client_root, mapping, time) : fd;
}
