#include "cli/top/figures.h"

#include <math.h>

#include "lib/base/clock.h"
#include "lib/varlink/cursor.h"
#include "lib/varlink/message.h"

#define PATHS_MAX 1000
#define PATH_BYTES_MAX (VARLINK_REQUEST_MAX / 8) /* JSON can make six bytes of one */

static const struct {
    const char *member;
    size_t offset;
} fields[] = {
    {"periods", offsetof(struct node_context, periods)},
    {"throttledPeriods", offsetof(struct node_context, throttled_periods)},
    {"readBytes", offsetof(struct node_context, read_bytes)},
    {"writeBytes", offsetof(struct node_context, write_bytes)},
    {"memoryBytes", offsetof(struct node_context, figures[FIGURE_MEMORY])},
    {"memoryLimitBytes", offsetof(struct node_context, figures[FIGURE_MEMORY_LIMIT])},
    {"cpuSomeAvg10", offsetof(struct node_context, figures[FIGURE_CPU_PRESSURE])},
    {"memorySomeAvg10", offsetof(struct node_context, figures[FIGURE_MEMORY_PRESSURE])},
    {"ioSomeAvg10", offsetof(struct node_context, figures[FIGURE_IO_PRESSURE])},
};

struct json_object *figures_ask(const struct model *model, struct node *const *nodes, size_t count,
                                bool baseline)
{
    AUTO(json_object_putp) struct json_object *paths = json_object_new_array();
    size_t wanted = 0, bytes = 0;
    for (size_t i = 0; paths && i < count && wanted < PATHS_MAX && bytes < PATH_BYTES_MAX; i++) {
        if (nodes[i]->removed || nodes[i]->context_tick == model->tick)
            continue;
        nodes[i]->context_tick = model->tick;
        bytes += strlen(nodes[i]->path);
        wanted++;
        json_object_array_add(paths, json_object_new_string(nodes[i]->path));
    }
    struct json_object *parameters = wanted > 0 ? json_object_new_object() : NULL;
    if (parameters)
        json_object_object_add(parameters, "paths", TAKE(paths));
    if (parameters && baseline)
        json_object_object_add(parameters, "kinds", json_tokener_parse("[\"cpu\",\"io\"]"));
    return parameters;
}

static double *field(struct node_context *context, size_t i)
{
    return (double *)((char *)context + fields[i].offset);
}

static void derive(const struct node_context *old, struct node_context *now)
{
    double seconds = old ? (now->time_ns - old->time_ns) / (double)NS_PER_S : 0;
    bool comparable = old && seconds > 0;
    double periods = comparable ? now->periods - old->periods : NAN;
    now->figures[FIGURE_THROTTLED] = !comparable ? NAN
                                     : periods == 0
                                         ? 0
                                         : 100 * (now->throttled_periods - old->throttled_periods) / periods;
    now->figures[FIGURE_READ_RATE] = comparable ? (now->read_bytes - old->read_bytes) / seconds : NAN;
    now->figures[FIGURE_WRITE_RATE] = comparable ? (now->write_bytes - old->write_bytes) / seconds : NAN;
}

static int read_row(struct model *model, struct cursor *cursor, uint64_t time_ns)
{
    struct node_context context = {.time_ns = (double)time_ns};
    struct node *node = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        *field(&context, i) = NAN;
    cursor_enter(cursor, '{');
    for (struct quoted member; cursor_member(cursor, &member);) {
        size_t i = 0;
        while (i < ARRAY_SIZE(fields) && !quoted_is(member, fields[i].member))
            i++;
        if (i < ARRAY_SIZE(fields))
            *field(&context, i) = cursor_double(cursor);
        else if (quoted_is(member, "id"))
            node = model_find(model, cursor_unsigned(cursor));
        else
            cursor_skip(cursor);
    }
    if (!node)
        return 0;
    derive(node->context, &context);
    if (!node->context && !(node->context = malloc(sizeof context)))
        return -ENOMEM;
    *node->context = context;
    return 0;
}

int figures_read(struct model *model, const char *reply)
{
    struct cursor cursor = {reply};
    uint64_t time_ns = 0;
    int r = 0;
    cursor_enter(&cursor, '{');
    for (struct quoted member; r == 0 && cursor_member(&cursor, &member);) {
        if (quoted_is(member, "timeNs")) {
            time_ns = cursor_unsigned(&cursor);
        } else if (quoted_is(member, "cgroups")) {
            for (cursor_enter(&cursor, '['); r == 0 && cursor_item(&cursor);)
                r = read_row(model, &cursor, time_ns);
        } else {
            cursor_skip(&cursor);
        }
    }
    return cursor.failed ? -EBADMSG : r;
}
