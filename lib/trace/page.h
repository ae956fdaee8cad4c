/*
 * Walks one page of the kernel's trace buffer. libtraceevent's kbuffer does the same, but with half a dozen
 * calls for each record, which took a quarter of a function graph's CPU time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct page_header {
    uint64_t time_ns;
    uint64_t commit; /* the size of the records, and flags */
};

#define PAGE_SIZE_BITS 27
#define PAGE_FOLLOWS_LOSS (UINT64_C(1) << 31)

/* An entry begins with a word of its type, and above that the time since the entry before. */
#define PAGE_TYPE_BITS 5
#define PAGE_DELTA_BITS 27

/* Any other type is the size of a record in words. These have a second word. */
enum page_entry {
    PAGE_LONG_RECORD = 0,
    PAGE_PADDING = 29,
    PAGE_LONG_DELTA,
    PAGE_TIME,
};

struct page_cursor {
    const char *record; /* NULL after the last */
    size_t size;
    uint64_t time_ns;
    const char *next, *end;
};

static inline uint32_t page_take_word(struct page_cursor *cursor)
{
    uint32_t word;
    memcpy(&word, cursor->next, sizeof word);
    cursor->next += sizeof word;
    return word;
}

static inline void page_advance(struct page_cursor *cursor)
{
    cursor->record = NULL;
    while (!cursor->record && cursor->end - cursor->next >= 2 * (long)sizeof(uint32_t)) {
        uint32_t word = page_take_word(cursor), type = word % (1 << PAGE_TYPE_BITS);
        uint64_t size = type * sizeof word;
        cursor->time_ns = (type == PAGE_TIME ? 0 : cursor->time_ns) + (word >> PAGE_TYPE_BITS);
        if (type >= PAGE_LONG_DELTA) {
            cursor->time_ns += (uint64_t)page_take_word(cursor) << PAGE_DELTA_BITS;
            continue;
        }
        if (type == PAGE_LONG_RECORD || type == PAGE_PADDING)
            size = page_take_word(cursor) - sizeof word;
        if (word == PAGE_PADDING || size > (size_t)(cursor->end - cursor->next))
            return; /* padding without a time fills the rest */
        cursor->record = type == PAGE_PADDING ? NULL : cursor->next;
        cursor->size = size;
        cursor->next += size;
    }
}

/* Goes to the first record of the `size` bytes that were read. Says whether records were dropped before it.
 */
static inline bool page_begin(struct page_cursor *cursor, const char *page, size_t size)
{
    struct page_header header = {0};
    *cursor = (struct page_cursor){0};
    if (size < sizeof header)
        return false;
    memcpy(&header, page, sizeof header);
    size_t used = sizeof header + header.commit % (1 << PAGE_SIZE_BITS);
    *cursor = (struct page_cursor){
        .time_ns = header.time_ns, .next = page + sizeof header, .end = page + (used < size ? used : size)};
    page_advance(cursor);
    return header.commit & PAGE_FOLLOWS_LOSS;
}
