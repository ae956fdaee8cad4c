#include "daemon/trace/top_level.h"

#include "lib/base/basics.h"
#include "lib/base/file.h"

#define IDLE_SIZE_MAX 16384

/* What each holds when idle, beside comments. In the order in which they are put back. */
static const struct {
    char file[24], idle[8];
} resting[] = {
    {"current_tracer", "nop"},
    {"set_event", ""},
    {"set_event_pid", ""},
    {"set_event_notrace_pid", ""},
    {"set_ftrace_pid", "no pid"},
    {"set_ftrace_notrace_pid", "no pid"},
    {"set_ftrace_filter", ""},
    {"set_ftrace_notrace", ""},
    {"set_graph_function", ""},
    {"set_graph_notrace", ""},
    {"max_graph_depth", "0"},
    {"tracing_thresh", "0"},
    {"trace", ""},
};

/* All others that a job changes. */
static const char settings[][24] = {
    "buffer_size_kb",
    "trace_clock",
    "tracing_cpumask",
    "options/overwrite",
    "options/event-fork",
    "options/function-fork",
    "options/function-trace",
    "options/disable_on_free",
    "options/stacktrace",
    "options/userstacktrace",
    "tracing_on",
};

static bool holds_only(char *text, const char *idle)
{
    for (const char *line; (line = strsep(&text, "\n"));)
        if (*line && *line != '#' && strcmp(line, idle) != 0)
            return false;
    return true;
}

int top_level_check_idle(int root, const char *tracer, struct reason *reason)
{
    for (size_t i = 0; i < ARRAY_SIZE(resting); i++) {
        AUTO(buffer_release) struct buffer text = {0};
        int error = file_read(root, resting[i].file, IDLE_SIZE_MAX, &text);
        if (error == -EFBIG || (!error && !holds_only(text.data, resting[i].idle)))
            return reason_set(
                reason, -EBUSY,
                "this kernel offers %s only at the top level of tracefs, which is in use: see its "
                "file \"%s\"",
                tracer, resting[i].file);
        if (error && error != -ENOENT)
            return reason_set(reason, error, "cannot read %s in tracefs: %m", resting[i].file);
    }
    return 0;
}

static int copy_setting(struct tracefs_instance *from, struct tracefs_instance *to, const char *file)
{
    AUTO(freep) char *text = tracefs_instance_file_read(from, file, NULL);
    if (!text)
        return negative_errno();
    /* The chosen one of "[local] global", and the size to come of "7 (expanded: 1408)". */
    char *value = strpbrk(text, "[:");
    value = value ? value + 1 + strspn(value + 1, " ") : text;
    value[strcspn(value, "])\n")] = '\0';
    return tracefs_instance_file_write(to, file, value) < 0 ? negative_errno() : 0;
}

int top_level_save(struct tracefs_instance *top, struct tracefs_instance *spare)
{
    int error = 0;
    for (size_t i = 0; i < ARRAY_SIZE(settings) && !error; i++)
        error = copy_setting(top, spare, settings[i]);
    return error;
}

void top_level_restore(struct tracefs_instance *top, struct tracefs_instance *spare)
{
    tracefs_instance_file_write(top, "tracing_on", "0");
    for (size_t i = 0; i < ARRAY_SIZE(resting); i++) {
        if (strncmp(resting[i].file, "set_", 4) == 0 || !resting[i].idle[0])
            tracefs_instance_file_clear(top, resting[i].file);
        else
            tracefs_instance_file_write(top, resting[i].file, resting[i].idle);
    }
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        copy_setting(spare, top, settings[i]);
}
