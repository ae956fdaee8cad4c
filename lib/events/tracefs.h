#pragma once

#include <stdbool.h>

#include "lib/base/reason.h"

/*
 * An O_PATH fd of tracefs's top folder, for openat() and the like, or negative errno. Where tracefs is not
 * mounted, or not writable as asked, it is a detached mount that no other process sees and that ends with the
 * fd. That needs CAP_SYS_ADMIN and the system calls fsopen, fsconfig and fsmount.
 */
int tracefs_root_open(bool writable, struct reason *reason);
