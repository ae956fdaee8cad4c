/* Numbers as people type and read them. Letter case and stray spaces are ignored. */
#pragma once

#include <stdint.h>

#include "lib/base/reason.h"

/* Decimal, or hexadecimal after 0x. */
int units_parse_number(const char *text, uint64_t *value, struct reason *reason);

/* "4096", "64K", "1.5G", "10MiB": powers of 1024. */
int units_parse_size(const char *text, uint64_t *bytes, struct reason *reason);

/* A time span as systemd writes it: "500ms", "2h 30min", "1.5d". A bare number is seconds. */
int units_parse_duration(const char *text, uint64_t *ns, struct reason *reason);

struct readable {
    char text[32];
};

/* Three significant digits: "12.3M"; "1.50 s", "812 us"; "4.00 MiB". */
struct readable units_count(double count);
struct readable units_duration(double ns);
struct readable units_size(double bytes);

/* An event's count times its scale: a duration if `unit` is "ns", else a plain count. */
struct readable units_of_event(double value, const char *unit);
