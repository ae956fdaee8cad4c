/* Where the fields of the kernel's trace records are, from tracefs's `format` files. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/trace/enumerators.h"

/* Every record begins with its type, its context's flags, a preemption count and the thread's number. */
struct record_header {
    uint16_t type;
    uint8_t flags, preempt_count;
    int32_t tid;
};

#define RECORD_IN_HARDIRQ 0x08

enum field_style {
    FIELD_UNSIGNED,
    FIELD_SIGNED,
    FIELD_POINTER,
    FIELD_STRING,
};

enum field_place {
    FIELD_FIXED,
    FIELD_LOCATED,  /* the field holds the value's offset and size */
    FIELD_RELATIVE, /* the same, with the offset counted from the field's end */
};

struct field {
    char name[48];
    uint32_t offset, size, item_size;
    enum field_style style;
    enum field_place place;
    bool is_array;
    struct enumerators names;
};

enum record_kind {
    RECORD_TRACEPOINT,
    RECORD_FUNCTION, /* fields: ip, parent_ip */
    RECORD_ENTRY,    /* func, depth */
    RECORD_EXIT,     /* func, depth, calltime, rettime */
    RECORD_NEW_TASK, /* comm, pid */
    RECORD_RENAME,   /* newcomm, and pid where the kernel has it */
};

struct layout {
    char name[128]; /* "sched:sched_switch" */
    enum record_kind kind;
    bool shown;
    uint32_t min_size;
    const struct field *keys[4]; /* those listed for its kind */
    size_t n_fields;
    struct field fields[];
};

/* By type. Zeroed is empty. */
struct layouts {
    struct layout **by_type;
    size_t count;
};

/* A layout that is added again stays shown if it was. -EBADMSG for a format that makes no sense. */
int layouts_add(struct layouts *layouts, const char *system, const char *format, bool shown);

/* Suits AUTO(). */
void layouts_release(struct layouts *layouts);

/* NULL for a record that is unknown or too short. */
static inline const struct layout *layouts_find(const struct layouts *layouts, uint16_t type, size_t size)
{
    const struct layout *layout = type < layouts->count ? layouts->by_type[type] : NULL;
    return layout && size >= layout->min_size ? layout : NULL;
}
