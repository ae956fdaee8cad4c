#include "lib/history/tally.h"

#include "lib/base/basics.h"

#define CELL_BYTES_MAX 20

struct tally_reader tally_read(const void *bytes, size_t size)
{
    return size ? (struct tally_reader){bytes, (const unsigned char *)bytes + size}
                : (struct tally_reader){0};
}

static inline bool read_number(struct tally_reader *reader, uint64_t *number)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        unsigned char byte = *reader->at++;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) {
            *number = value;
            return value > 0;
        }
    }
    return false;
}

static inline bool next_cell(struct tally_reader *reader)
{
    if (reader->at == reader->end)
        return false;
    uint64_t distance;
    if (read_number(reader, &distance) && read_number(reader, &reader->cell.count) &&
        !__builtin_add_overflow(reader->cell.key, distance, &reader->cell.key))
        return true;
    reader->damaged = true;
    reader->at = reader->end;
    return false;
}

bool tally_next(struct tally_reader *reader)
{
    return next_cell(reader);
}

static inline char *write_number(char *out, uint64_t value)
{
    for (; value >= 128; value >>= 7)
        *out++ = (char)(value | 128);
    *out++ = (char)value;
    return out;
}

static inline char *write_cell(char *out, uint64_t *last_key, struct tally_cell cell)
{
    out = write_number(write_number(out, cell.key - *last_key), cell.count);
    *last_key = cell.key;
    return out;
}

void tally_draft_add(struct tally_draft *draft, uint64_t key, uint64_t count)
{
    if (count == 0)
        return;
    if (array_reserve(&draft->cells, &draft->capacity, draft->count + 1, sizeof *draft->cells) < 0)
        draft->failed = true;
    else
        draft->cells[draft->count++] = (struct tally_cell){key, count};
}

static int compare_cells(const void *left, const void *right)
{
    const struct tally_cell *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

int tally_draft_finish(struct tally_draft *draft, struct buffer *out)
{
    size_t count = draft->count;
    draft->count = out->size = 0;
    char *at = buffer_reserve(out, count * CELL_BYTES_MAX);
    if (!at || draft->failed)
        return -ENOMEM;
    for (size_t i = 1; i < count; i++)
        if (draft->cells[i].key < draft->cells[i - 1].key) {
            qsort(draft->cells, count, sizeof *draft->cells, compare_cells);
            break;
        }
    uint64_t last_key = 0;
    for (size_t i = 0; i < count;) {
        struct tally_cell cell = draft->cells[i];
        while (++i < count && draft->cells[i].key == cell.key)
            if (__builtin_add_overflow(cell.count, draft->cells[i].count, &cell.count))
                return -EOVERFLOW;
        at = write_cell(at, &last_key, cell);
    }
    out->size = (size_t)(at - out->data);
    return 0;
}

void tally_draft_release(struct tally_draft *draft)
{
    free(draft->cells);
    *draft = (struct tally_draft){0};
}

/* No cell grows by merging: distances only shrink, and a sum is no longer than its two parts. */
static int merge(const struct buffer *left, const struct buffer *right, struct buffer *out)
{
    out->size = 0;
    char *at = buffer_reserve(out, left->size + right->size);
    if (!at)
        return -ENOMEM;
    struct tally_reader a = tally_read(left->data, left->size), b = tally_read(right->data, right->size);
    uint64_t last_key = 0;
    for (bool has_a = next_cell(&a), has_b = next_cell(&b); has_a || has_b;) {
        bool take_a = has_a && (!has_b || a.cell.key <= b.cell.key);
        bool take_b = has_b && (!has_a || b.cell.key <= a.cell.key);
        struct tally_cell cell = take_a ? a.cell : b.cell;
        if (take_a && take_b && __builtin_add_overflow(a.cell.count, b.cell.count, &cell.count))
            return -EOVERFLOW;
        at = write_cell(at, &last_key, cell);
        if (take_a)
            has_a = next_cell(&a);
        if (take_b)
            has_b = next_cell(&b);
    }
    out->size = (size_t)(at - out->data);
    return a.damaged || b.damaged ? -EUCLEAN : 0;
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer held = *a;
    *a = *b;
    *b = held;
}

static int add_level(struct tally_sum *sum, unsigned level, struct buffer *total)
{
    int r = merge(&sum->levels[level], total, &sum->scratch);
    swap(total, &sum->scratch);
    return r;
}

int tally_sum_add(struct tally_sum *sum, const void *bytes, size_t size)
{
    sum->carry.size = 0;
    if (size > 0)
        buffer_add(&sum->carry, bytes, size);
    if (sum->carry.failed)
        return -ENOMEM;
    unsigned level = 0;
    for (; sum->added >> level & 1; level++) {
        int r = add_level(sum, level, &sum->carry);
        if (r < 0)
            return r;
    }
    swap(&sum->levels[level], &sum->carry);
    sum->added++;
    return 0;
}

int tally_sum_finish(struct tally_sum *sum, struct buffer *out)
{
    int r = 0;
    out->size = 0;
    for (unsigned level = 0; r == 0 && level < ARRAY_SIZE(sum->levels); level++)
        if (sum->added >> level & 1)
            r = add_level(sum, level, out);
    return r;
}

void tally_sum_release(struct tally_sum *sum)
{
    for (size_t i = 0; i < ARRAY_SIZE(sum->levels); i++)
        buffer_release(&sum->levels[i]);
    buffer_release(&sum->carry);
    buffer_release(&sum->scratch);
    sum->added = 0;
}
