/* Points in time, written as systemd.time(7) has them. */
#pragma once

#include <stdint.h>

#include "lib/base/reason.h"

/* Also takes a bare span, "2h", as that long ago. Changes $TZ for a moment, so it is not for threads. */
int timestamp_parse(const char *text, uint64_t now_ns, uint64_t *time_ns, struct reason *reason);
