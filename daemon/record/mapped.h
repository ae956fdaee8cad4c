/* Finds the very file that an MMAP2 record tells of, though its process or its path may have moved on. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "lib/perfdata/records.h"

/* Zeroed is empty. */
struct mapped_finder {
    bool has_client_root;
    int client_root;   /* the daemon's own view lacks the host's /tmp, for one */
    uint64_t began_ns; /* on the wall clock, as files have it */
    /* One moment, on the wall clock and on that of the records. */
    uint64_t wall_ns, record_ns;
};

/* Call it before the events are opened. */
void mapped_finder_init(struct mapped_finder *finder, pid_t client);
void mapped_finder_release(struct mapped_finder *finder);

/* An O_PATH fd, or -ESTALE. `time` is the record's, or 0 for a mapping that was just read from procfs. */
int mapped_find(struct mapped_finder *finder, const struct perfdata_mmap2 *mapping, uint64_t time);

/* Whether a file's time stamp is later than a record's `time`. */
bool mapped_is_after(struct mapped_finder *finder, struct timespec change, uint64_t time);

/* Whether a record's device and inode can mean only this file. Subvolumes of btrfs share both. */
bool mapped_has_own_number(int fd);
