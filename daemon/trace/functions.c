/* The tracer behind `perfctl ftrace`. */

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "daemon/trace/members.h"
#include "daemon/trace/methods.h"
#include "daemon/trace/moves.h"
#include "daemon/trace/selection.h"
#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/symbols/listings.h"
#include "lib/trace/printer.h"
#include "lib/varlink/members.h"

/* The default for each CPU is an even share of the total, within bounds. */
#define BUFFERS_DEFAULT (64U << 20)
#define BUFFER_DEFAULT_MIN (1U << 20)
#define BUFFER_DEFAULT_MAX (16U << 20)
#define BUFFERS_MAX (UINT64_C(4) << 30)

/* Records that are not shown fill no batch, yet must not hold up the loop. */
#define RECORDS_PER_FILL 16384

enum list {
    LIST_FUNCTIONS,
    LIST_EXCEPTED,
    LIST_ROOTS,
    LIST_MUTED,
    LIST_TRACEPOINTS,
    LIST_COUNT,
};

struct functions {
    struct session_setup setup;
    char *tracer;
    const char **lists[LIST_COUNT];
    struct printer_options options;
    struct latency latency;

    struct instance *instance;
    struct members *members;
    struct moves *moves; /* NULL unless the target is cgroups */
    struct leavers leavers;
    uint64_t refreshed_from_ns, late_tasks;
    struct pages *pages;
    struct layouts layouts;
    struct symtab symbols;
    struct printer *printer;
    uint64_t lost;
};

static bool needs_graph(const struct functions *functions)
{
    const struct printer_options *options = &functions->options;
    return options->roots[0] || options->muted[0] || options->max_depth || options->threshold_ns ||
           options->without_interrupts || options->latency;
}

/* As perf does, it goes by the options. */
static const char *wanted_tracer(const struct functions *functions)
{
    if (functions->tracer)
        return functions->tracer;
    if (needs_graph(functions))
        return "function_graph";
    if (functions->lists[LIST_FUNCTIONS][0] || functions->lists[LIST_EXCEPTED][0])
        return "function";
    return functions->lists[LIST_TRACEPOINTS][0] ? "nop" : NULL;
}

static int check_options(const struct functions *functions, struct reason *reason)
{
    const char *tracer = instance_tracer(functions->instance);
    if (needs_graph(functions) && strcmp(tracer, "function_graph") != 0)
        return reason_set(reason, -EINVAL, "the graph options need the tracer function_graph, not %s",
                          tracer);
    if (strcmp(tracer, "nop") == 0 &&
        (!functions->lists[LIST_TRACEPOINTS][0] || functions->lists[LIST_FUNCTIONS][0] ||
         functions->lists[LIST_EXCEPTED][0]))
        return reason_set(reason, -EINVAL, "the tracer nop takes tracepoints, and no functions");
    return 0;
}

static int check_globs(const struct symtab *symbols, const char *const *globs, struct reason *reason)
{
    for (; *globs; globs++) {
        size_t i = 0;
        while (i < symbols->n_symbols && fnmatch(*globs, symtab_name(symbols, &symbols->symbols[i]), 0) != 0)
            i++;
        if (i == symbols->n_symbols)
            return reason_set(reason, -ENOENT, "no kernel function matches \"%s\": see perfctl ftrace -F",
                              *globs);
    }
    return 0;
}

static int read_symbols(struct functions *functions, struct reason *reason)
{
    if (functions->options.latency)
        return 0;
    AUTO(closep) int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? 0 : kallsyms_read(fd, &functions->symbols);
    if (error)
        return reason_set(reason, error, "cannot read /proc/kallsyms: %m");
    if (functions->symbols.n_symbols == 0 && (functions->options.roots[0] || functions->options.muted[0]))
        return reason_set(reason, -EPERM,
                          "-G and -g need the addresses in /proc/kallsyms: see kernel.kptr_restrict");
    if (functions->symbols.n_symbols == 0)
        functions->setup.warning = "Functions are shown as addresses, because /proc/kallsyms hides them";
    return check_globs(&functions->symbols, functions->options.roots, reason)
               ?: check_globs(&functions->symbols, functions->options.muted, reason);
}

static int set_up_buffers(struct functions *functions, struct reason *reason)
{
    /* A new instance takes its options from the top level. */
    static const char settings[][2][24] = {
        {"trace_clock", "mono"},        {"options/overwrite", "1"},      {"options/event-fork", "1"},
        {"options/stacktrace", "0"},    {"options/userstacktrace", "0"}, {"options/function-trace", "1"},
        {"options/function-fork", "1"},
    };
    size_t count = ARRAY_SIZE(settings) - (strcmp(instance_tracer(functions->instance), "nop") == 0);
    for (size_t i = 0; i < count; i++) {
        int error = instance_write(functions->instance, settings[i][0], settings[i][1], reason);
        if (error)
            return error;
    }
    uint64_t cpus = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    uint64_t bytes = functions->setup.buffer_bytes
                         ?: MIN(MAX(BUFFERS_DEFAULT / cpus, BUFFER_DEFAULT_MIN), BUFFER_DEFAULT_MAX);
    if (bytes > BUFFERS_MAX / cpus)
        return reason_set(reason, -E2BIG, "the buffers of all %" PRIu64 " CPUs can be at most 4 GiB", cpus);
    char kilobytes[DECIMAL_MAX + 1];
    *decimal_write(kilobytes, howmany(bytes, 1024)) = '\0';
    return instance_write(functions->instance, "buffer_size_kb", kilobytes, reason)
               ?: instance_set_cpus(functions->instance, &functions->setup.target->cpus, reason);
}

/* Whoever has the top level has these settings to itself, and the kernel then records less. The printer
 * applies them in any case. */
static void narrow_graph(struct functions *functions)
{
    struct instance *instance = functions->instance;
    if (selection_add_functions(instance, "set_graph_function", functions->options.roots, NULL) < 0) {
        instance_write(instance, "set_graph_function", "\n", NULL);
        return;
    }
    char depth[DECIMAL_MAX + 1];
    *decimal_write(depth, (uint64_t)functions->options.max_depth) = '\0';
    instance_write(instance, "max_graph_depth", depth, NULL);
}

static int select_records(struct functions *functions, struct reason *reason)
{
    struct instance *instance = functions->instance;
    struct layouts *layouts = &functions->layouts;
    int error =
        selection_add_functions(instance, "set_ftrace_filter", functions->lists[LIST_FUNCTIONS], reason)
            ?: selection_add_functions(instance, "set_ftrace_notrace", functions->lists[LIST_EXCEPTED],
                                       reason);
    if (instance_is_top(instance))
        narrow_graph(functions);
    for (const char **pattern = functions->lists[LIST_TRACEPOINTS]; !error && *pattern; pattern++)
        error = selection_add_tracepoints(instance, *pattern, true, layouts, reason);
    /* These name the threads, also those that are gone by the time that their records are read. */
    if (error || (error = selection_add_tracepoints(instance, "task:task_newtask", false, layouts, reason)) ||
        (error = selection_add_tracepoints(instance, "task:task_rename", false, layouts, reason)))
        return error;
    return selection_add_tracer(instance, layouts, reason)
               ?: instance_write(instance, "current_tracer", instance_tracer(instance), reason);
}

static int open_reader(struct functions *functions, struct reason *reason)
{
    int folder = instance_folder(functions->instance);
    functions->options.json = functions->setup.json;
    functions->options.from_exec = functions->setup.from_exec;
    int error = pages_open(folder, &functions->setup.target->cpus, &functions->pages)
                    ?: printer_new(&functions->options, &functions->printer);
    if (error)
        return instance_explain(error, "trace_pipe_raw", reason);
    /* It is never read: it is the one file that polls for all CPUs, and whatever buffer_percent says. */
    functions->setup.source_fd = openat(folder, "trace_pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return functions->setup.source_fd < 0 ? instance_explain(negative_errno(), "trace_pipe", reason) : 0;
}

static int watch_moves(struct functions *functions, struct reason *reason)
{
    struct session_setup *setup = &functions->setup;
    if (setup->target->n_cgroups == 0)
        return 0;
    int error = moves_new(setup->target, setup->hierarchy_id, &functions->leavers, &functions->moves);
    if (error)
        return reason_set(reason, error, "cannot watch tasks move between cgroups: %m");
    setup->refresh_fd = moves_fd(functions->moves);
    functions->options.leavers = &functions->leavers;
    return 0;
}

static int functions_open(void *context, struct reason *reason)
{
    struct functions *functions = context;
    int error = instance_new(wanted_tracer(functions), &functions->instance, reason);
    if (!error)
        error = check_options(functions, reason) ?: set_up_buffers(functions, reason);
    if (!error)
        error = watch_moves(functions, reason)
                    ?: members_new(functions->instance, &functions->setup, &functions->members, reason);
    if (!error)
        error = read_symbols(functions, reason) ?: select_records(functions, reason);
    return error ?: open_reader(functions, reason);
}

static int functions_enable(void *context, bool enabled, struct reason *reason)
{
    return instance_write(((struct functions *)context)->instance, "tracing_on", enabled ? "1" : "0", reason);
}

static int count_late_tasks(struct functions *functions, struct reason *reason)
{
    AUTO(tids_release) struct tids entered = {0};
    if (moves_take(functions->moves, &entered) < 0)
        return reason_set(reason, -ENOMEM, "%m");
    return members_count_untraced(functions->members, &entered, &functions->late_tasks, reason);
}

static int functions_refresh(void *context, struct reason *reason)
{
    struct functions *functions = context;
    functions->refreshed_from_ns = clock_ns(CLOCK_MONOTONIC);
    return count_late_tasks(functions, reason) ?: members_refresh(functions->members, reason);
}

static void functions_refreshed(void *context)
{
    struct functions *functions = context;
    struct leaver_note settled = {LEAVER_SETTLED, 0, clock_ns(CLOCK_MONOTONIC), functions->refreshed_from_ns};
    if (moves_tell_leavers(functions->moves) == 0)
        leavers_add(&functions->leavers, &settled);
}

static int functions_fill(void *context, struct buffer *out)
{
    struct functions *functions = context;
    int result = pages_begin_round(functions->pages, clock_ns(CLOCK_MONOTONIC));
    if (result == 0)
        return STREAM_EMPTY;
    if (functions->moves && moves_tell_leavers(functions->moves) < 0)
        return -ENOMEM;
    struct record record;
    for (unsigned count = 0; result > 0 && (result = pages_next(functions->pages, &record)) > 0;) {
        functions->lost += record.lost;
        if (record.lost && !functions->options.latency)
            stream_add_lost(out, record.lost, record.cpu, functions->setup.json);
        printer_add(functions->printer, &record, functions->pages, out);
        if (++count == RECORDS_PER_FILL || out->size >= STREAM_BATCH_SIZE)
            return STREAM_MORE;
    }
    return result ?: STREAM_DRAINED;
}

static void functions_close(void *context)
{
    struct functions *functions = context;
    if (functions->instance)
        closep(&functions->setup.source_fd);
    pages_close(TAKE(functions->pages));
    if (functions->moves && functions->members)
        count_late_tasks(functions, NULL);
    moves_free(TAKE(functions->moves));
    free(TAKE(functions->members));
    instance_free(TAKE(functions->instance));
}

static struct json_object *latency_to_json(const struct latency *latency)
{
    struct json_object *object = json_object_new_object(), *buckets = object ? json_object_new_array() : NULL;
    if (!buckets)
        return object;
    session_put(object, "count", latency->count);
    session_put(object, "totalNs", latency->total_ns);
    session_put(object, "minNs", latency->min_ns);
    session_put(object, "maxNs", latency->max_ns);
    json_object_object_add(object, "buckets", buckets);
    for (uint64_t i = 0, from_ns = 0, left = latency->count; left > 0; left -= latency->buckets[i++]) {
        struct json_object *bucket = json_object_new_object();
        session_put(bucket, "fromNs", from_ns);
        from_ns = from_ns ? 2 * from_ns : latency->unit_ns;
        session_put(bucket, "toNs", from_ns);
        session_put(bucket, "count", latency->buckets[i]);
        json_object_array_add(buckets, bucket);
    }
    return object;
}

static void functions_report(void *context, struct json_object *reply)
{
    struct functions *functions = context;
    session_put(reply, "lost", functions->lost);
    session_put(reply, "lateTasks", functions->late_tasks);
    if (functions->options.latency)
        json_object_object_add(reply, "latency", latency_to_json(&functions->latency));
}

static void functions_free(void *context)
{
    struct functions *functions = context;
    if (!functions)
        return;
    printer_free(functions->printer);
    leavers_release(&functions->leavers);
    symtab_release(&functions->symbols);
    layouts_release(&functions->layouts);
    for (size_t i = 0; i < LIST_COUNT; i++)
        free(functions->lists[i]);
    free(functions->tracer);
    free(functions);
}

static bool read_parameters(struct functions *functions, struct json_object *parameters)
{
    static const char members[LIST_COUNT][24] = {"functions", "exceptFunctions", "graphFunctions",
                                                 "exceptGraphFunctions", "tracepoints"};
    for (size_t i = 0; i < LIST_COUNT; i++)
        if (!(functions->lists[i] = session_strings(parameters, members[i])))
            return false;
    functions->latency.unit_ns = member_uint64(parameters, "latencyUnitNs");
    functions->options = (struct printer_options){
        .layouts = &functions->layouts,
        .symbols = &functions->symbols,
        .roots = functions->lists[LIST_ROOTS],
        .muted = functions->lists[LIST_MUTED],
        .max_depth = (int)MIN(member_uint64(parameters, "maxDepth"), INT_MAX),
        .threshold_ns = member_uint64(parameters, "thresholdNs"),
        .without_interrupts = member_flag(parameters, "withoutInterrupts"),
        .latency = functions->latency.unit_ns ? &functions->latency : NULL,
    };
    const char *tracer = member_string(parameters, "tracer");
    return !tracer || (functions->tracer = strdup(tracer));
}

void functions_run(struct call *call, struct json_object *parameters, void *daemon)
{
    static const struct tracer tracer = {
        .name = "ftrace",
        .open = functions_open,
        .enable = functions_enable,
        .refresh = functions_refresh,
        .refreshed = functions_refreshed,
        .close = functions_close,
        .fill = functions_fill,
        .report = functions_report,
        .free = functions_free,
    };
    struct functions *functions = calloc(1, sizeof *functions);
    if (functions && read_parameters(functions, parameters)) {
        session_run(daemon, call, parameters, &tracer, &functions->setup);
        return;
    }
    functions_free(functions);
    call_fail(call, -ENOMEM, "%m");
}
