/* One look at the runtimes' folders, for a worker thread. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/reason.h"
#include "lib/names/folders.h"

enum scan_folder {
    SCAN_PODS,
    SCAN_LOGS,
    SCAN_DOCKER,
    SCAN_FOLDERS
};

struct scan {
    char *folders[SCAN_FOLDERS]; /* NULL to skip one */
    int inotify;                 /* gets one-shot watches for whatever would change the result; may be -1 */
    const struct map *known;     /* by key; Docker's files are read only for others */

    struct map seen;       /* by key: a new struct name_record, or NULL for one that was known */
    bool unwatched;        /* a change could go unnoticed */
    struct reason trouble; /* the last, or empty */
};

void scan_run(struct scan *scan);
