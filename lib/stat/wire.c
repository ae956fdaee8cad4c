#include "lib/stat/wire.h"

#include "lib/base/text.h"
#include "lib/jobs/names.h"
#include "lib/varlink/members.h"
#include "lib/varlink/message.h"

/* The counts come last, so that a reader takes them straight from the text: json-c is ten times slower. */
#define READING "{\"reading\":"
#define COUNTS ",\"counts\":["
#define END "]}}"

static void end_list(struct buffer *out, const char *end)
{
    if (out->size > 0 && out->data[out->size - 1] == ',')
        out->size--;
    buffer_add_text(out, end);
}

static void write_columns(struct buffer *out, const struct stat_table *table)
{
    buffer_add_text(out, "\"events\":[");
    for (const struct stat_event *event = table->events; event < table->events + table->n_events; event++) {
        buffer_add_text(out, "{\"name\":");
        text_add_json_bytes(out, event->name, strlen(event->name));
        buffer_add_text(out, ",\"unit\":");
        text_add_json_bytes(out, event->unit, strlen(event->unit));
        buffer_printf(out, ",\"scale\":%.17g,\"type\":%u,\"config\":%llu,\"supported\":%s},", event->scale,
                      event->type, (unsigned long long)event->config, event->supported ? "true" : "false");
    }
    end_list(out, "],\"cpus\":[");
    for (size_t i = 0; i < table->n_cpus; i++)
        buffer_printf(out, "%d,", table->cpus[i]);
    end_list(out, "],");
}

static void write_cgroups(struct buffer *out, const struct stat_table *table)
{
    buffer_add_text(out, "\"cgroups\":[");
    for (size_t i = 0; i < table->n_cgroups; i++) {
        text_add_json_bytes(out, table->cgroups[i], strlen(table->cgroups[i]));
        buffer_add_char(out, ',');
    }
    end_list(out, "],");
}

static size_t count_times(const struct stat_table *table, size_t n_cells)
{
    for (size_t i = table->n_events; i < n_cells; i++) {
        const struct stat_cell *cell = &table->cells[i], *above = cell - table->n_events;
        if (cell->enabled_ns != above->enabled_ns || cell->running_ns != above->running_ns)
            return n_cells;
    }
    return MIN(n_cells, table->n_events);
}

static void write_times(struct buffer *out, const struct stat_table *table, size_t n_times, bool running)
{
    buffer_add_text(out, running ? ",\"runningNs\":[" : ",\"enabledNs\":[");
    for (size_t i = 0; i < n_times; i++) {
        buffer_add_decimal(out, running ? table->cells[i].running_ns : table->cells[i].enabled_ns);
        buffer_add_char(out, ',');
    }
    end_list(out, "]");
}

void stat_wire_write(struct buffer *out, const struct stat_table *table, bool first, bool new_cgroups)
{
    buffer_add_text(out, READING "{");
    if (first)
        write_columns(out, table);
    if (table->by_cgroup && (first || new_cgroups))
        write_cgroups(out, table);
    buffer_printf(out, "\"timeNs\":%llu,\"spanNs\":%llu", (unsigned long long)table->time_ns,
                  (unsigned long long)table->span_ns);
    size_t n_cells = stat_table_rows(table) * table->n_events, n_times = count_times(table, n_cells);
    write_times(out, table, n_times, false);
    write_times(out, table, n_times, true);

    buffer_add_text(out, COUNTS);
    char *at = buffer_reserve(out, n_cells * (DECIMAL_MAX + 1));
    if (!at)
        return;
    for (const struct stat_cell *cell = table->cells; cell < table->cells + n_cells; cell++) {
        at = cell->absent ? mempcpy(at, "-1", 2) : decimal_write(at, cell->count);
        *at++ = ',';
    }
    out->size = (size_t)(at - out->data);
    end_list(out, END);
}

static struct json_object *list_in(struct json_object *object, const char *member, size_t *length)
{
    struct json_object *list = json_object_object_get(object, member);
    bool valid = json_object_is_type(list, json_type_array);
    *length = valid ? json_object_array_length(list) : 0;
    return valid ? list : NULL;
}

static int read_columns(struct stat_table *table, struct json_object *reading)
{
    size_t n_events, n_cpus;
    struct json_object *events = list_in(reading, "events", &n_events),
                       *cpus = list_in(reading, "cpus", &n_cpus);
    if (!events)
        return 0;
    stat_table_release(table);
    table->cpus = calloc(n_cpus + 1, sizeof *table->cpus);
    if (!table->cpus)
        return -ENOMEM;
    for (; table->n_cpus < n_cpus; table->n_cpus++)
        table->cpus[table->n_cpus] = json_object_get_int(json_object_array_get_idx(cpus, table->n_cpus));
    for (size_t i = 0; i < n_events; i++) {
        struct json_object *item = json_object_array_get_idx(events, i);
        AUTO(freep) char *name = name_from_json(json_object_object_get(item, "name"));
        AUTO(freep) char *unit = name_from_json(json_object_object_get(item, "unit"));
        struct stat_event event = {
            .name = name,
            .unit = unit,
            .scale = member_double(item, "scale"),
            .type = (uint32_t)member_uint64(item, "type"),
            .config = member_uint64(item, "config"),
            .supported = member_flag(item, "supported"),
        };
        if (!name || !unit || stat_table_add_event(table, &event) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_cgroups(struct stat_table *table, struct json_object *reading)
{
    size_t n_cgroups;
    struct json_object *cgroups = list_in(reading, "cgroups", &n_cgroups);
    int r = cgroups ? stat_table_reset_cgroups(table, n_cgroups) : 0;
    for (size_t i = 0; r == 0 && i < n_cgroups; i++) {
        AUTO(freep) char *name = name_from_json(json_object_array_get_idx(cgroups, i));
        r = name ? stat_table_add_cgroup(table, name) : -ENOMEM;
    }
    return r;
}

static int read_times(struct stat_table *table, struct json_object *reading, size_t n_cells)
{
    size_t n_times, n_running;
    struct json_object *enabled = list_in(reading, "enabledNs", &n_times);
    struct json_object *running = list_in(reading, "runningNs", &n_running);
    if (n_times != n_running || (n_times != n_cells && n_times != MIN(n_cells, table->n_events)))
        return -EBADMSG;
    table->time_ns = member_uint64(reading, "timeNs");
    table->span_ns = member_uint64(reading, "spanNs");
    for (size_t i = 0; i < n_times; i++) {
        table->cells[i].enabled_ns = json_object_get_uint64(json_object_array_get_idx(enabled, i));
        table->cells[i].running_ns = json_object_get_uint64(json_object_array_get_idx(running, i));
    }
    for (size_t i = n_times; i < n_cells; i++)
        table->cells[i] = table->cells[i - n_times];
    return 0;
}

static int read_counts(struct stat_table *table, const char *at, size_t n_cells)
{
    for (struct stat_cell *cell = table->cells; cell < table->cells + n_cells; cell++) {
        if (cell > table->cells && *at++ != ',')
            return -EBADMSG;
        const char *start = at;
        for (; *at >= '0' && *at <= '9'; at++)
            cell->count = cell->count * 10 + (uint64_t)(*at - '0');
        if (at > start)
            continue;
        if (strncmp(at, "-1", 2) != 0)
            return -EBADMSG;
        cell->absent = true;
        at += 2;
    }
    return strcmp(at, END) == 0 ? 1 : -EBADMSG;
}

int stat_wire_read(struct stat_table *table, const char *text)
{
    if (strncmp(text, READING, strlen(READING)) != 0)
        return 0;
    text += strlen(READING);
    const char *counts = strstr(text, COUNTS);
    if (!counts)
        return -EBADMSG;
    AUTO(freep) char *head = NULL;
    if (asprintf(&head, "%.*s}", (int)(counts - text), text) < 0)
        return -ENOMEM;
    AUTO(json_object_putp) struct json_object *reading = json_tokener_parse(head);
    int r = reading ? read_columns(table, reading) : -EBADMSG;
    if (r == 0)
        r = read_cgroups(table, reading);
    size_t n_cells = stat_table_rows(table) * table->n_events;
    if (r == 0)
        r = n_cells > strlen(counts) ? -EBADMSG : stat_table_clear(table);
    if (r == 0)
        r = read_times(table, reading, n_cells);
    return r < 0 ? r : read_counts(table, counts + strlen(COUNTS), n_cells);
}
