#include "lib/counts/snapshot.h"

#include "lib/base/text.h"

/* The root's path is "/", and a child of the root adds no second slash. */
static void add_path(struct buffer *out, const struct cgroup_identity *parent, const char *name)
{
    if (parent && parent->depth > 0)
        buffer_add_text(out, parent->path);
    buffer_add_char(out, '/');
    buffer_add_text(out, parent ? name : "");
}

struct cgroup_identity *cgroup_identity_new(const struct cgroup_identity *parent, uint64_t id,
                                            const char *name)
{
    AUTO(buffer_release) struct buffer path = {0}, text = {0}, json = {0};
    add_path(&path, parent, name);
    if (!buffer_string(&path))
        return NULL;
    text_from_bytes(&text, path.data, path.size);
    text_add_json_bytes(&json, path.data, path.size);
    if (!buffer_string(&text) || !buffer_string(&json))
        return NULL;

    size_t text_size = text.size == path.size ? 0 : text.size + 1;
    struct cgroup_identity *cgroup = malloc(sizeof *cgroup + json.size + 1 + path.size + 1 + text_size);
    if (!cgroup)
        return NULL;
    char *own_json = (char *)(cgroup + 1);
    char *own_path = mempcpy(own_json, json.data, json.size + 1);
    char *own_text = mempcpy(own_path, path.data, path.size + 1);
    memcpy(own_text, text.data, text_size);
    *cgroup = (struct cgroup_identity){
        .references = 1,
        .depth = parent ? parent->depth + 1 : 0,
        .id = id,
        .path = own_path,
        .text = text_size ? own_text : own_path,
        .json = own_json,
        .json_size = json.size,
    };
    return cgroup;
}

struct cgroup_identity *cgroup_identity_ref(struct cgroup_identity *cgroup)
{
    cgroup->references++;
    return cgroup;
}

void cgroup_identity_unref(struct cgroup_identity *cgroup)
{
    if (!cgroup || --cgroup->references > 0)
        return;
    names_free(cgroup->names);
    free(cgroup);
}

const struct cgroup_names *cgroup_identity_names(const struct cgroup_identity *cgroup)
{
    static const struct cgroup_names none = {.json = ""};
    const struct cgroup_names *names = cgroup->names;
    return names ?: &none;
}

size_t snapshot_bytes(const struct snapshot *snapshot)
{
    return sizeof *snapshot + snapshot->n_events * sizeof *snapshot->events +
           snapshot->capacity * (sizeof *snapshot->rows + 3 * snapshot->width * sizeof(uint64_t));
}

struct snapshot *snapshot_new(size_t n_events, size_t width, size_t n_rows)
{
    struct snapshot shape = {
        .references = 1, .n_events = n_events, .width = width, .n_rows = n_rows, .capacity = n_rows};
    struct snapshot *snapshot = calloc(1, snapshot_bytes(&shape));
    if (!snapshot)
        return NULL;
    *snapshot = shape;
    snapshot->events = (struct snapshot_event *)(snapshot + 1);
    snapshot->rows = (struct snapshot_row *)(snapshot->events + n_events);
    uint64_t *values = (uint64_t *)(snapshot->rows + n_rows);
    for (size_t i = 0; i < n_rows; i++, values += 3 * width)
        snapshot->rows[i] =
            (struct snapshot_row){.self = values, .departed = values + width, .total = values + 2 * width};
    return snapshot;
}

void snapshot_set_rows(struct snapshot *snapshot, size_t n_rows)
{
    for (size_t i = n_rows; i < snapshot->n_rows; i++)
        cgroup_identity_unref(TAKE(snapshot->rows[i].cgroup));
    snapshot->n_rows = n_rows;
}

void snapshot_add_up(struct snapshot *snapshot)
{
    size_t width = snapshot->width;
    for (size_t i = 0; i < snapshot->n_rows; i++) {
        const struct snapshot_row *row = &snapshot->rows[i];
        for (size_t e = 0; e < width; e++)
            row->total[e] = row->self[e] + row->departed[e];
    }
    for (size_t i = snapshot->n_rows; i-- > 1;) {
        const struct snapshot_row *row = &snapshot->rows[i];
        uint64_t *parent = snapshot->rows[row->parent].total;
        for (size_t e = 0; e < width; e++)
            parent[e] += row->total[e];
    }
}

struct snapshot *snapshot_ref(struct snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

void snapshot_unref(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->references > 0)
        return;
    snapshot_set_rows(snapshot, 0);
    free(snapshot);
}

int snapshot_find_event(const struct snapshot *snapshot, const char *name)
{
    for (size_t e = 0; e < snapshot->n_events; e++)
        if (strcmp(snapshot->events[e].name, name) == 0)
            return (int)e;
    return -1;
}

const char *event_status_name(enum event_status status)
{
    static const char *const names[] = {
        [EVENT_COUNTING] = "counting", [EVENT_MULTIPLEXED] = "multiplexed", [EVENT_STARVED] = "starved",
        [EVENT_PAUSED] = "paused",     [EVENT_UNSUPPORTED] = "unsupported",
    };
    return names[status];
}
