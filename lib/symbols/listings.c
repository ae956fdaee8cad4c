#include "lib/symbols/listings.h"

#include <ctype.h>

#include "lib/base/basics.h"

/* Also the longest line that is understood. */
#define BLOCK_SIZE 65536

typedef int line_fn(struct symtab *table, const char *at, const char *end);

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return at;
}

/* A number and the blanks around it. Returns what follows, or NULL. */
static const char *take_hex(const char *at, const char *end, uint64_t *value)
{
    at = skip_blanks(at, end);
    if (end - at > 2 && at[0] == '0' && (at[1] | 0x20) == 'x')
        at += 2;
    const char *first = at;
    uint64_t number = 0;
    for (; at < end && isxdigit((unsigned char)*at); at++)
        number = number << 4 | (uint64_t)((*at & 0xf) + (*at >> 6) * 9);
    const char *next = skip_blanks(at, end);
    if (at == first || at - first > 16 || next == at)
        return NULL;
    *value = number;
    return next;
}

static int add_kernel_line(struct symtab *table, const char *at, const char *end)
{
    uint64_t start;
    at = take_hex(at, end, &start);
    if (!at || start == 0 || end - at < 3 || ((*at | 0x20) != 't' && (*at | 0x20) != 'w'))
        return 0;
    const char *name = at + 2, *module = memchr(name, '\t', end - name);
    size_t size = (module ? module : end) - name;
    /* Padding before each function, which never runs. */
    if (size > 6 && memcmp(name, "__pfx_", 6) == 0)
        return 0;
    return symtab_add(table, start, 0, *name != '_', name, size);
}

static int add_jit_line(struct symtab *table, const char *at, const char *end)
{
    uint64_t start, size;
    if (!(at = take_hex(at, end, &start)) || !(at = take_hex(at, end, &size)) || size == 0)
        return 0;
    return symtab_add(table, start, size, 0, at, end - at);
}

static int add_line(struct symtab *table, line_fn *add, const char *at, const char *end)
{
    while (end > at && isspace((unsigned char)end[-1]))
        end--;
    return add(table, at, end);
}

static int read_lines(int fd, struct symtab *table, line_fn *add)
{
    AUTO(freep) char *block = malloc(BLOCK_SIZE);
    if (!block)
        return -ENOMEM;
    bool overlong = false;
    for (size_t offset = 0, held = 0; offset <= LISTING_BYTES_MAX;) {
        ssize_t size = TEMP_FAILURE_RETRY(pread(fd, block + held, BLOCK_SIZE - held, (off_t)offset));
        if (size < 0)
            return negative_errno();
        if (size == 0) {
            int r = overlong ? 0 : add_line(table, add, block, block + held);
            return r < 0 ? r : symtab_sort(table);
        }
        offset += size;
        const char *at = block, *end = block + held + size;
        for (const char *newline; (newline = memchr(at, '\n', end - at)); at = newline + 1) {
            int r = overlong ? 0 : add_line(table, add, at, newline);
            if (r < 0)
                return r;
            overlong = false;
        }
        overlong |= end - at == BLOCK_SIZE;
        held = overlong ? 0 : end - at;
        memmove(block, at, held);
    }
    return -EFBIG;
}

int kallsyms_read(int fd, struct symtab *table)
{
    return read_lines(fd, table, add_kernel_line);
}

int jitmap_read(int fd, struct symtab *table)
{
    return read_lines(fd, table, add_jit_line);
}
