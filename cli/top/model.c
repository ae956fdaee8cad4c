#include "cli/top/model.h"

#include <math.h>

#include "lib/base/clock.h"
#include "lib/varlink/cursor.h"

const char *const name_members[NAME_KINDS] = {"unit", "slice",     "namespace",
                                              "pod",  "container", "containerId"};

static void node_free(struct node *node)
{
    for (size_t i = 0; i < NAME_KINDS; i++)
        free(node->names[i]);
    free(node->path);
    free(node->counters);
    free(node->trail);
    free(node->context);
    free(node);
}

static void events_release(struct model_event *events, size_t count)
{
    for (size_t e = 0; e < count; e++) {
        free(events[e].name);
        free(events[e].quoted);
    }
}

static void drop_nodes(struct model *model)
{
    for (size_t i = 0; i < model->n_nodes; i++)
        node_free(model->nodes[i]);
    model->n_nodes = 0;
    map_clear(&model->by_id, NULL);
    map_clear(&model->by_path, NULL);
}

void model_release(struct model *model)
{
    drop_nodes(model);
    events_release(model->events, model->n_events);
    free(model->nodes);
    buffer_release(&model->scratch);
}

struct node *model_find(const struct model *model, uint64_t id)
{
    return map_get(&model->by_id, &id, sizeof id);
}

int model_find_event(const struct model *model, const char *name)
{
    for (size_t e = 0; e < model->n_events; e++)
        if (model->events[e].has_rows && strcmp(model->events[e].name, name) == 0)
            return (int)e;
    return -1;
}

double model_rate(const struct model *model, const struct node *node, int event, enum scope scope)
{
    if (event < 0 || model->seconds == 0 || !node->counters[event * SCOPES + scope].measured)
        return NAN;
    uint64_t growth = node->tick == model->tick ? node->counters[event * SCOPES + scope].growth : 0;
    return (double)growth * model->events[event].scale / model->seconds;
}

bool model_is_active(const struct model *model, const struct node *node, enum scope scope)
{
    for (size_t e = 0; node->tick == model->tick && e < model->n_events; e++)
        if (node->counters[e * SCOPES + scope].growth > 0)
            return true;
    return false;
}

static int read_event(struct model *model, struct cursor *cursor, struct model_event *event)
{
    *event = (struct model_event){.scale = 1};
    cursor_enter(cursor, '{');
    for (struct quoted member; cursor_member(cursor, &member);) {
        if (quoted_is(member, "name") && !event->quoted) {
            struct quoted name = cursor_quoted(cursor);
            event->quoted = strndup(name.text, event->quoted_size = name.size);
            event->name = strdup(quoted_decode(name, &model->scratch) ?: "");
        } else if (quoted_is(member, "unit")) {
            event->is_time = quoted_is(cursor_quoted(cursor), "ns");
        } else if (quoted_is(member, "status")) {
            snprintf(event->status, sizeof event->status, "%s", cursor_string(cursor, &model->scratch));
        } else if (quoted_is(member, "scale")) {
            event->scale = cursor_double(cursor);
        } else {
            event->has_rows |= quoted_is(member, "idle");
            cursor_skip(cursor);
        }
    }
    return event->name && event->quoted ? 0 : -EBADMSG;
}

static void choose_main_event(struct model *model)
{
    static const char *const clocks[] = {"cpu-time", "cpu-clock", "task-clock"};
    model->main_event = -1;
    for (size_t i = 0; model->main_event < 0 && i < ARRAY_SIZE(clocks); i++)
        model->main_event = model_find_event(model, clocks[i]);
    for (size_t e = 0; model->main_event < 0 && e < model->n_events; e++)
        model->main_event = model->events[e].has_rows ? (int)e : -1;
}

/* After a change of events, the daemon sends every row again. */
static int read_events(struct model *model, struct cursor *cursor)
{
    struct model_event events[SNAPSHOT_EVENTS_MAX];
    size_t count = 0;
    int r = 0;
    cursor_enter(cursor, '[');
    while (r == 0 && cursor_item(cursor))
        r = count < SNAPSHOT_EVENTS_MAX ? read_event(model, cursor, &events[count++]) : -EBADMSG;
    if (r < 0) {
        events_release(events, count);
        return r;
    }
    bool same = count == model->n_events;
    for (size_t e = 0; same && e < count; e++)
        same = strcmp(events[e].name, model->events[e].name) == 0;
    if (!same) {
        drop_nodes(model);
        model->seconds = 0;
    }
    events_release(model->events, model->n_events);
    memcpy(model->events, events, count * sizeof *events);
    model->n_events = count;
    choose_main_event(model);
    return 0;
}

static void unlist_path(struct model *model, struct node *node)
{
    if (node->path && map_get(&model->by_path, node->path, strlen(node->path)) == node)
        map_remove(&model->by_path, node->path, strlen(node->path));
}

/* Rows come in the order of creation, so a path stands for the latest cgroup that had it. */
static int place(struct model *model, struct node *node, const char *path)
{
    if (node->path && strcmp(node->path, path) == 0)
        return 0;
    char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;
    for (size_t size = strlen(path); !node->path && !node->parent && size > 1;) {
        while (--size > 0 && path[size] != '/')
            ;
        node->parent = map_get(&model->by_path, path, MAX(size, 1));
    }
    unlist_path(model, node);
    free(node->path);
    node->path = copy;
    return map_put(&model->by_path, path, strlen(path), node);
}

static struct node *add_node(struct model *model, uint64_t id)
{
    struct node *node = calloc(1, sizeof *node);
    if (!node)
        return NULL;
    node->id = id;
    node->counters = calloc(model->n_events * SCOPES + 1, sizeof *node->counters);
    if (!node->counters ||
        array_reserve(&model->nodes, &model->capacity, model->n_nodes + 1, sizeof node) < 0 ||
        map_put(&model->by_id, &id, sizeof id, node) < 0) {
        node_free(node);
        return NULL;
    }
    model->newest_id = MAX(model->newest_id, id);
    return model->nodes[model->n_nodes++] = node;
}

/* Members come in the order of the events. */
static void read_counts(const struct model *model, struct cursor *cursor, struct counter *counters,
                        bool has_past)
{
    size_t e = 0;
    cursor_enter(cursor, '{');
    for (struct quoted name; cursor_member(cursor, &name);) {
        uint64_t count = cursor_unsigned(cursor);
        while (e < model->n_events && (name.size != model->events[e].quoted_size ||
                                       memcmp(name.text, model->events[e].quoted, name.size) != 0))
            counters[e++ * SCOPES].growth = 0;
        if (e == model->n_events)
            continue;
        struct counter *counter = &counters[e++ * SCOPES];
        *counter =
            (struct counter){count, has_past && count > counter->count ? count - counter->count : 0, true};
    }
}

static int read_name(struct model *model, struct cursor *cursor, struct quoted member, struct node *node)
{
    for (size_t i = 0; i < NAME_KINDS; i++) {
        if (!quoted_is(member, name_members[i]))
            continue;
        const char *name = cursor_string(cursor, &model->scratch);
        if (!node->names[i] || strcmp(node->names[i], name) != 0) {
            free(node->names[i]);
            node->names[i] = strdup(name);
        }
        return node->names[i] ? 0 : -ENOMEM;
    }
    cursor_skip(cursor);
    return 0;
}

/* A row begins with its path and its id. */
static int read_row(struct model *model, struct cursor *cursor)
{
    struct quoted member;
    uint64_t id = 0;
    bool removed = false;
    cursor_enter(cursor, '{');
    const char *path = cursor_member(cursor, &member) ? cursor_string(cursor, &model->scratch) : "";
    while (id == 0 && cursor_member(cursor, &member)) {
        removed = quoted_is(member, "formerId");
        id = cursor_unsigned(cursor);
    }
    if (id == 0 || *path != '/')
        return -EBADMSG;

    /* All that a new cgroup has counted belongs to this interval; not so for one that only now is listed. */
    struct node *node = model_find(model, id);
    bool has_past = model->seconds > 0 && (node || id > model->newest_id_before);
    int r = node || (node = add_node(model, id)) ? place(model, node, path) : -ENOMEM;
    if (r < 0)
        return r;
    node->removed = removed;
    node->tick = model->tick;
    while (r == 0 && cursor_member(cursor, &member)) {
        if (quoted_is(member, "self"))
            read_counts(model, cursor, node->counters + SCOPE_SELF, has_past);
        else if (quoted_is(member, "total"))
            read_counts(model, cursor, node->counters + SCOPE_TOTAL, has_past);
        else
            r = read_name(model, cursor, member, node);
    }
    return r;
}

static void read_forgotten(struct model *model, struct cursor *cursor)
{
    cursor_enter(cursor, '[');
    while (cursor_item(cursor)) {
        struct node *node = model_find(model, cursor_unsigned(cursor));
        if (node)
            node->forgotten = true;
    }
}

static void extend_trail(const struct model *model, struct node *node)
{
    if (!node->trail && model_rate(model, node, model->main_event, SCOPE_TOTAL) > 0)
        node->trail = calloc(TRAIL_LENGTH, sizeof *node->trail);
    for (enum scope scope = 0; node->trail && scope < SCOPES; scope++)
        node->trail[model->tick % TRAIL_LENGTH][scope] =
            (float)fmax(model_rate(model, node, model->main_event, scope), 0);
}

static void finish_tick(struct model *model)
{
    for (size_t i = 0; i < model->n_nodes; i++)
        if (model->nodes[i]->parent && model->nodes[i]->parent->forgotten)
            model->nodes[i]->parent = model->nodes[i]->parent->parent;
    size_t kept = 0;
    for (size_t i = 0; i < model->n_nodes; i++) {
        struct node *node = model->nodes[i];
        if (node->forgotten) {
            unlist_path(model, node);
            node_free(map_remove(&model->by_id, &node->id, sizeof node->id));
        } else {
            extend_trail(model, model->nodes[kept++] = node);
        }
    }
    model->n_nodes = kept;
    model->newest_id_before = model->newest_id;
    model->in_tick = false;
}

static void begin_tick(struct model *model, uint64_t monotonic_ns)
{
    if (model->in_tick)
        return;
    model->seconds = model->tick > 0 ? (double)(monotonic_ns - model->monotonic_ns) / (double)NS_PER_S : 0;
    model->monotonic_ns = monotonic_ns;
    model->tick++;
    model->in_tick = true;
}

int model_read(struct model *model, const char *reply)
{
    struct cursor cursor = {reply};
    bool complete = false;
    int r = 0;
    cursor_enter(&cursor, '{');
    for (struct quoted member; r == 0 && cursor_member(&cursor, &member);) {
        if (quoted_is(member, "timeNs")) {
            model->time_ns = cursor_unsigned(&cursor);
        } else if (quoted_is(member, "monotonicNs")) {
            begin_tick(model, cursor_unsigned(&cursor));
        } else if (quoted_is(member, "complete")) {
            complete = cursor_bool(&cursor);
        } else if (quoted_is(member, "forgotten")) {
            read_forgotten(model, &cursor);
        } else if (quoted_is(member, "events")) {
            r = read_events(model, &cursor);
        } else if (quoted_is(member, "cgroups")) {
            for (cursor_enter(&cursor, '['); r == 0 && cursor_item(&cursor);)
                r = read_row(model, &cursor);
        } else {
            cursor_skip(&cursor);
        }
    }
    if (r < 0 || cursor.failed || model->n_events == 0)
        return r ?: -EBADMSG;
    if (complete)
        finish_tick(model);
    return complete;
}
