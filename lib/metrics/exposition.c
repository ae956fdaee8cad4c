#include "lib/metrics/exposition.h"

#include <inttypes.h>

#include "lib/base/clock.h"

/* The events that a family has, each with the text that ends its labels. */
struct columns {
    size_t size;
    struct {
        size_t index, tail_size;
        const char *tail;
    } items[SNAPSHOT_EVENTS_MAX];
    struct buffer text;
};

static void columns_release(struct columns *columns)
{
    buffer_release(&columns->text);
}

static void columns_init(struct columns *columns, const struct snapshot *snapshot, bool host_wide)
{
    *columns = (struct columns){0};
    for (size_t i = 0; i < snapshot->n_events; i++) {
        const struct snapshot_event *event = &snapshot->events[i];
        if (!event->measured || event->host_wide != host_wide)
            continue;
        size_t start = columns->text.size;
        buffer_add_text(&columns->text, "event=");
        series_quote(&columns->text, event->name);
        buffer_add_text(&columns->text, "} ");
        columns->items[columns->size].index = i;
        columns->items[columns->size++].tail_size = columns->text.size - start;
    }
    if (columns->text.failed)
        columns->size = 0;
    for (size_t i = 0, offset = 0; i < columns->size; offset += columns->items[i++].tail_size)
        columns->items[i].tail = columns->text.data + offset;
}

void exposition_family(struct buffer *out, const char *name, const char *help)
{
    const char *last_word = strrchr(name, '_');
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                  last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
}

void exposition_value(struct buffer *out, uint64_t value, bool in_ns)
{
    buffer_add_char(out, ' ');
    if (in_ns)
        buffer_printf(out, "%" PRIu64 ".%09" PRIu64, value / NS_PER_S, value % NS_PER_S);
    else
        buffer_add_decimal(out, value);
    buffer_add_char(out, '\n');
}

/* A line for each event, all of which begin with `head`. This is where a scrape's time goes. */
static void add_lines(struct buffer *out, const struct buffer *head, const struct columns *columns,
                      const uint64_t *values)
{
    char *start = buffer_reserve(out, columns->size * (head->size + DECIMAL_MAX + 1) + columns->text.size);
    out->failed |= head->failed;
    if (out->failed)
        return;
    char *at = start;
    for (size_t i = 0; i < columns->size; i++) {
        at = mempcpy(at, head->data, head->size);
        at = mempcpy(at, columns->items[i].tail, columns->items[i].tail_size);
        at = decimal_write(at, values[columns->items[i].index]);
        *at++ = '\n';
    }
    out->size += (size_t)(at - start);
}

static void begin_series(struct buffer *out, const char *name, const char *label, const struct series *series)
{
    buffer_add_text(out, name);
    buffer_add_char(out, '{');
    buffer_add_text(out, label);
    buffer_add_char(out, '=');
    buffer_add_text(out, series->label);
}

static void add_kind(struct buffer *out, const struct series_table *table, const struct columns *columns,
                     enum series_kind kind)
{
    static const char *const helps[SERIES_KINDS] = {
        "Events counted for a cgroup's own tasks, without its descendants. Times are in ns.",
        "Events counted in all cgroups of a systemd unit, past and present. Times are in ns.",
        "Events counted in a slice, without the slices inside it. Times are in ns.",
        "Events counted in all pods of a Kubernetes namespace, past and present. Times are in ns.",
    };
    char name[64];
    snprintf(name, sizeof name, "perfd_%s_events_total", series_kind_names[kind]);
    exposition_family(out, name, helps[kind]);
    AUTO(buffer_release) struct buffer head = {0};
    for (struct map_entry *entry = table->series[kind].head; entry; entry = map_next(entry)) {
        const struct series *series = map_value(entry);
        head.size = 0;
        begin_series(&head, name, series_kind_names[kind], series);
        buffer_add_char(&head, ',');
        add_lines(out, &head, columns, series->values);
    }
}

static void add_names(struct buffer *out, const struct series_table *table)
{
    exposition_family(out, "perfd_cgroup_info", "The names of a cgroup, for joins on instance and cgroup.");
    for (struct map_entry *entry = table->series[SERIES_CGROUP].head; entry; entry = map_next(entry)) {
        const struct series *series = map_value(entry);
        if (!series->names)
            continue;
        begin_series(out, "perfd_cgroup_info", "cgroup", series);
        buffer_add_text(out, series->names);
        buffer_add_text(out, "} 1\n");
    }
}

static void add_context(struct buffer *out, const struct series_table *table, unsigned field)
{
    const struct context_field_info *info = &context_fields[field];
    char name[96];
    snprintf(name, sizeof name, "perfd_cgroup_%s", info->metric);
    bool begun = false, gauge = info->form == CONTEXT_GAUGE;
    for (struct map_entry *entry = table->series[SERIES_CGROUP].head; entry; entry = map_next(entry)) {
        const struct series *series = map_value(entry);
        const struct series_context *context = series->context;
        if (!context || (gauge && series->row == UINT32_MAX) ||
            !((gauge ? context->last.present : context->served.present) & 1U << field))
            continue;
        if (!begun)
            exposition_family(out, name, info->help);
        begun = true;
        begin_series(out, name, "cgroup", series);
        buffer_add_char(out, '}');
        exposition_value(out, context->served.values[field], info->form == CONTEXT_COUNTER_NS);
    }
}

/* The share of its time that was measured: the cgroup's own if it has run, else the host's. */
static void add_ratio(struct buffer *out, const struct snapshot *snapshot, size_t index, uint32_t row)
{
    const struct snapshot_event *event = &snapshot->events[index];
    uint64_t running = event->running_ns, enabled = event->enabled_ns;
    const uint64_t *times =
        row != UINT32_MAX && event->coverage_index ? snapshot->rows[row].total + event->coverage_index : NULL;
    if (times && times[0] + times[1] > 0) {
        running = times[0];
        enabled = times[0] + times[1];
    }
    if (running >= enabled)
        buffer_add_text(out, "1\n");
    else
        buffer_printf(out, "%.6f\n", (double)running / (double)enabled);
}

static void add_cadvisor(struct buffer *out, const struct series_table *table,
                         const struct snapshot *snapshot, const struct columns *columns, bool ratios)
{
    const char *name = ratios ? "container_perf_events_scaling_ratio" : "container_perf_events_total";
    exposition_family(out, name,
                      ratios ? "The share of the time for which the event was measured."
                             : "Events counted in a cgroup and its descendants, scaled.");
    AUTO(buffer_release) struct buffer head = {0};
    for (struct map_entry *entry = table->series[SERIES_CGROUP].head; entry; entry = map_next(entry)) {
        const struct series *series = map_value(entry);
        head.size = 0;
        begin_series(&head, name, "id", series);
        buffer_add_text(&head, series->cadvisor ?: "");
        buffer_add_text(&head, ",cpu=\"\",");
        if (!ratios)
            add_lines(out, &head, columns, series->values + table->n_events);
        for (size_t i = 0; ratios && !head.failed && i < columns->size; i++) {
            buffer_add(out, head.data, head.size);
            buffer_add(out, columns->items[i].tail, columns->items[i].tail_size);
            add_ratio(out, snapshot, columns->items[i].index, series->row);
        }
    }
}

static void add_cadvisor_uncore(struct buffer *out, const struct snapshot *snapshot,
                                const struct columns *columns, bool ratios)
{
    const char *name =
        ratios ? "container_perf_uncore_events_scaling_ratio" : "container_perf_uncore_events_total";
    exposition_family(out, name,
                      ratios ? "The share of the time for which the event was measured."
                             : "Events counted for the whole host, scaled.");
    for (size_t i = 0; i < columns->size; i++) {
        const struct snapshot_event *event = &snapshot->events[columns->items[i].index];
        char pmu[sizeof event->name];
        snprintf(pmu, sizeof pmu, "%.*s", (int)strcspn(event->name, "/"), event->name);
        buffer_printf(out, "%s{id=\"/\",socket=\"\",pmu=", name);
        series_quote(out, pmu);
        buffer_printf(out, ",%.*s", (int)columns->items[i].tail_size, columns->items[i].tail);
        if (ratios)
            add_ratio(out, snapshot, columns->items[i].index, UINT32_MAX);
        else
            buffer_printf(out, "%" PRIu64 "\n", event->host);
    }
}

static void add_host(struct buffer *out, const char *name, const char *help, const struct columns *columns,
                     const uint64_t *values)
{
    exposition_family(out, name, help);
    AUTO(buffer_release) struct buffer head = {0};
    buffer_printf(&head, "%s{", name);
    add_lines(out, &head, columns, values);
}

static void add_event_states(struct buffer *out, const struct snapshot *snapshot)
{
    const struct snapshot_event *first = snapshot->events, *end = first + snapshot->n_events;
    exposition_family(out, "perfd_event_info", "Each configured event. A count times `scale` is in `unit`.");
    for (const struct snapshot_event *event = first; event < end; event++) {
        buffer_add_text(out, "perfd_event_info{event=");
        series_quote(out, event->name);
        buffer_add_text(out, ",unit=");
        series_quote(out, event->unit);
        buffer_printf(out, ",scale=\"%.17g\",status=\"%s\"} 1\n", event->scale,
                      event_status_name(event->status));
    }
    for (int running = 0; running <= 1; running++) {
        const char *name =
            running ? "perfd_event_running_seconds_total" : "perfd_event_enabled_seconds_total";
        exposition_family(out, name,
                          running ? "Time for which a hardware event was measured, over all CPUs."
                                  : "Time for which a hardware event was wanted, over all CPUs.");
        for (const struct snapshot_event *event = first; event < end; event++)
            if (event->enabled_ns > 0) {
                buffer_printf(out, "%s{event=", name);
                series_quote(out, event->name);
                buffer_add_char(out, '}');
                exposition_value(out, running ? event->running_ns : event->enabled_ns, true);
            }
    }
}

void exposition_write(struct buffer *out, const struct series_table *table, const struct snapshot *snapshot,
                      const struct exposition_options *options)
{
    AUTO(columns_release) struct columns columns;
    AUTO(columns_release) struct columns uncore;
    columns_init(&columns, snapshot, false);
    columns_init(&uncore, snapshot, true);
    out->failed |= columns.text.failed || uncore.text.failed;

    uint64_t idle[SNAPSHOT_EVENTS_MAX], host[SNAPSHOT_EVENTS_MAX];
    for (size_t i = 0; i < snapshot->n_events; i++) {
        idle[i] = snapshot->events[i].idle;
        host[i] = snapshot->events[i].host;
    }
    add_event_states(out, snapshot);
    add_host(out, "perfd_host_events_total", "Events counted in all cgroups together. Times are in ns.",
             &columns, snapshot->rows[0].total);
    add_host(out, "perfd_idle_events_total", "Events counted while CPUs were idle. Times are in ns.",
             &columns, idle);
    add_host(out, "perfd_uncore_events_total", "Events that belong to the host and to no cgroup.", &uncore,
             host);

    for (enum series_kind kind = options->native ? SERIES_CGROUP : SERIES_UNIT; kind < SERIES_KINDS; kind++)
        add_kind(out, table, &columns, kind);
    if (options->native)
        add_names(out, table);
    for (int ratios = 0; options->cadvisor && ratios <= 1; ratios++) {
        add_cadvisor(out, table, snapshot, &columns, ratios);
        add_cadvisor_uncore(out, snapshot, &uncore, ratios);
    }
    for (unsigned field = 0; options->context && field < CONTEXT_FIELDS; field++)
        if (context_fields[field].metric)
            add_context(out, table, field);
}
