#include "lib/counts/json.h"

#include "lib/base/text.h"

/* Keys are copied in steps of a fixed size, which is much faster than copying their exact length. */
#define COPY_STEP 32
#define ROW_OVERHEAD 160

#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

int counts_json_init(struct counts_json *json, const struct snapshot *snapshot, uint64_t chosen)
{
    json->snapshot = snapshot;
    json->chosen = chosen;
    json->keys.size = json->n_columns = 0;
    json->any_coverage = false;
    for (unsigned e = 0; e < snapshot->n_events; e++) {
        const struct snapshot_event *event = &snapshot->events[e];
        if (!(chosen >> e & 1) || !event->measured || event->host_wide)
            continue;
        size_t key_at = json->keys.size;
        text_add_json_bytes(&json->keys, event->name, strlen(event->name));
        buffer_add_char(&json->keys, ':');
        json->columns[json->n_columns++] =
            (__typeof__(*json->columns)){key_at, json->keys.size - key_at, e, event->coverage_index};
        json->any_coverage = json->any_coverage || event->coverage_index;
    }
    json->values_size = json->keys.size + json->n_columns * (DECIMAL_MAX + 1);
    return buffer_reserve(&json->keys, COPY_STEP) && !json->keys.failed ? 0 : -ENOMEM;
}

void counts_json_release(struct counts_json *json)
{
    buffer_release(&json->keys);
}

/* Rounded down, so that 1 means all of it. */
static char *put_share(char *at, uint64_t part, uint64_t whole)
{
    if (part >= whole)
        return PUT(at, "1.0");
    char *end = decimal_write(at + 1, 10000 + (uint64_t)((unsigned __int128)part * 10000 / whole));
    at[0] = '0';
    at[1] = '.';
    return end;
}

static void add_member(struct buffer *out, const char *key, const char *bytes)
{
    buffer_add_text(out, key);
    text_add_json_bytes(out, bytes, strlen(bytes));
}

static void add_event(const struct snapshot_event *event, struct buffer *out)
{
    add_member(out, "{\"name\":", event->name);
    add_member(out, ",\"unit\":", event->unit);
    add_member(out, ",\"status\":", event_status_name(event->status));
    if (event->reason[0])
        add_member(out, ",\"reason\":", event->reason);
    if (event->scale != 1 && __builtin_isnormal(event->scale))
        buffer_printf(out, ",\"scale\":%.17g", event->scale);
    if (event->enabled_ns) {
        char share[DECIMAL_MAX];
        buffer_add_text(out, ",\"coverage\":");
        buffer_add(out, share, (size_t)(put_share(share, event->running_ns, event->enabled_ns) - share));
    }
    if (event->measured) {
        buffer_add_text(out, event->host_wide ? ",\"host\":" : ",\"idle\":");
        buffer_add_decimal(out, event->host_wide ? event->host : event->idle);
    }
    buffer_add_char(out, '}');
}

void counts_json_add_events(const struct counts_json *json, struct buffer *out)
{
    buffer_add_char(out, '[');
    for (size_t e = 0, written = 0; e < json->snapshot->n_events; e++) {
        if (!(json->chosen >> e & 1))
            continue;
        if (written++)
            buffer_add_char(out, ',');
        add_event(&json->snapshot->events[e], out);
    }
    buffer_add_char(out, ']');
}

static inline char *put_key(const struct counts_json *json, size_t column, char *at)
{
    const char *key = json->keys.data + json->columns[column].key_at;
    size_t size = json->columns[column].key_size;
    memcpy(at, key, COPY_STEP);
    if (size > COPY_STEP)
        memcpy(at, key, size);
    return at + size;
}

static char *close_object(char *at)
{
    at -= at[-1] == ',';
    return PUT(at, "}");
}

/* Leaves out what was never measured there, though something ran: that is not zero. */
static char *put_values(const struct counts_json *json, const uint64_t *values, char *at)
{
    for (size_t c = 0; c < json->n_columns; c++) {
        unsigned times = json->columns[c].coverage_index;
        uint64_t value = values[json->columns[c].index];
        if (times && value == 0 && values[times] == 0 && values[times + 1] > 0)
            continue;
        at = put_key(json, c, at);
        if (value < 10)
            *at++ = (char)('0' + value);
        else
            at = decimal_write(at, value);
        *at++ = ',';
    }
    return close_object(at);
}

static char *put_coverage(const struct counts_json *json, const uint64_t *total, char *start)
{
    char *first = PUT(start, ",\"coverage\":{"), *at = first;
    for (size_t c = 0; c < json->n_columns; c++) {
        unsigned times = json->columns[c].coverage_index;
        if (times && total[times + 1] > 0)
            at = PUT(put_share(put_key(json, c, at), total[times], total[times] + total[times + 1]), ",");
    }
    return at == first ? start : close_object(at);
}

size_t counts_json_row_bound(const struct counts_json *json, const struct snapshot_row *row)
{
    return row->cgroup->json_size + 4 * json->values_size + ROW_OVERHEAD + COPY_STEP;
}

void counts_json_add_row(const struct counts_json *json, const struct snapshot_row *row, struct buffer *out)
{
    char *start = buffer_reserve(out, counts_json_row_bound(json, row));
    if (!start)
        return;
    uint64_t descendants = 0, departed = 0;
    for (size_t i = 0; i < json->snapshot->width; i++) {
        descendants |= row->total[i] ^ row->self[i];
        departed |= row->departed[i];
    }

    char *at = mempcpy(PUT(start, "{\"path\":"), row->cgroup->json, row->cgroup->json_size);
    at = row->removed_ns ? PUT(at, ",\"id\":0,\"formerId\":") : PUT(at, ",\"id\":");
    char *self = PUT(decimal_write(at, row->cgroup->id), ",\"self\":{");
    char *self_end = put_values(json, row->self, self);
    at = PUT(self_end, ",\"total\":{");
    at = descendants ? put_values(json, row->total, at) : mempcpy(at, self, (size_t)(self_end - self));
    if (departed)
        at = put_values(json, row->departed, PUT(at, ",\"departed\":{"));
    if (json->any_coverage)
        at = put_coverage(json, row->total, at);
    out->size += (size_t)(at - start);
}
