#include "cli/record/options.h"

#include <ctype.h>
#include <string.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/jobs/names.h"

#define SWITCH_NS_MIN (10 * NS_PER_MS)
#define COMMAND_LINE_BYTES_MAX 32768

enum {
    OPTION_CALL_GRAPH = 0x100,
    OPTION_PER_THREAD,
    OPTION_OVERWRITE,
    OPTION_SAMPLE_CPU,
    OPTION_SWITCH_OUTPUT,
    OPTION_SWITCH_MAX_FILES,
    OPTION_NO_BPF_EVENT,
};

static const struct argp_option option_table[] = {
    {"event", 'e', "LIST", 0, "Sample these events (default: cycles, else cpu-clock)"},
    {"freq", 'F', "HZ|max", 0, "Take this many samples a second (default: 4000)"},
    {"frequency", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN},
    {"count", 'c', "N", 0, "Take a sample every N events"},
    {NULL, 'g', NULL, 0, "Record call graphs, by frame pointers"},
    {"call-graph", OPTION_CALL_GRAPH, "fp|dwarf[,BYTES]", 0, "Record call graphs; dwarf copies the stack"},
    {"mmap-pages", 'm', "PAGES[,TRACE_PAGES]", 0, "The size of each buffer, in pages or with B, K, M or G"},
    {"output", 'o', "FILE", 0, "Write to this file, or with - to stdout (default: perf.data)"},
    {"stat", 's', NULL, 0, "Record each thread's counts as it exits"},
    {"per-thread", OPTION_PER_THREAD, NULL, 0, "Use a buffer for each thread; implies --no-inherit"},
    {"no-inherit", 'i', NULL, 0, "Leave out new threads and child processes"},
    {"data", 'd', NULL, 0, "Record each sample's data address"},
    {"sample-cpu", OPTION_SAMPLE_CPU, NULL, 0, "Record each sample's CPU"},
    {"overwrite", OPTION_OVERWRITE, NULL, 0,
     "Keep only the newest samples, and write them at each snapshot and at the end"},
    {"switch-output", OPTION_SWITCH_OUTPUT, "signal,SIZE,TIME", OPTION_ARG_OPTIONAL,
     "Begin a new file on SIGUSR2, and after a size such as 100M or a time such as 30s"},
    {"switch-max-files", OPTION_SWITCH_MAX_FILES, "N", 0, "Keep only the newest N of those files"},
    {"quiet", 'q', NULL, 0, "Print only warnings and errors"},
    /* perf's scripts have these, and they ask for what happens anyway, or to save work that perfd does not
       do. */
    {"no-buildid", 'B', NULL, OPTION_HIDDEN},
    {"no-buildid-cache", 'N', NULL, OPTION_HIDDEN},
    {"timestamp", 'T', NULL, OPTION_HIDDEN},
    {"no-bpf-event", OPTION_NO_BPF_EVENT, NULL, OPTION_HIDDEN},
    {0},
};

static const struct argp_child children[] = {
    {&job_argp_command}, {&job_argp_tasks}, {&job_argp_cpus}, {&job_argp_cgroups}, {&job_argp_control}, {0},
};

static void set(struct argp_state *state, const char *name, struct json_object *value)
{
    json_object_object_add(((struct record_options *)state->input)->parameters, name, value);
}

static uint64_t parse_positive(struct argp_state *state, const char *option, const char *text,
                               int (*parse)(const char *text, uint64_t *value, struct reason *reason))
{
    uint64_t value = 0;
    struct reason reason;
    if (parse(text, &value, &reason) < 0)
        argp_error(state, "%s: %s", option, reason.text);
    if (value == 0 || value > INT64_MAX)
        argp_error(state, "%s: \"%s\" is too %s", option, text, value ? "large" : "small");
    return value;
}

/* Cuts the next item off a comma list, in place and trimmed. NULL at the end. */
static char *next_item(char **list)
{
    char *item = strsep(list, ",");
    for (size_t size = item ? strlen(item) : 0; size > 0 && isspace((unsigned char)item[size - 1]);)
        item[--size] = '\0';
    return item ? item + strspn(item, " \t") : NULL;
}

static void parse_call_graph(struct argp_state *state, char *list)
{
    const char *method = next_item(&list);
    bool dwarf = strcasecmp(method, "dwarf") == 0;
    if (!dwarf && (strcasecmp(method, "fp") != 0 || list))
        argp_error(state, "--call-graph takes fp or dwarf[,BYTES]");
    set(state, "callGraph", json_object_new_string(dwarf ? "dwarf" : "fp"));
    if (list)
        set(state, "stackBytes",
            json_object_new_uint64(parse_positive(state, "--call-graph", list, units_parse_size)));
}

static void parse_buffer(struct argp_state *state, const char *member, const char *text)
{
    if (!text || !*text)
        return;
    uint64_t size = parse_positive(state, "-m", text, units_parse_size);
    bool in_pages = isdigit((unsigned char)text[strlen(text) - 1]);
    set(state, member,
        json_object_new_uint64(in_pages ? MIN(size, INT32_MAX) * (uint64_t)getpagesize() : size));
}

/* As in perf, 1m is a minute and 1M a mebibyte. */
static void parse_switch(struct argp_state *state, char *list)
{
    for (const char *item; (item = next_item(&list));) {
        const char *unit = item + strspn(item, "0123456789. ");
        if (strcasecmp(item, "signal") == 0)
            continue;
        if (!*unit || unit == item)
            argp_error(state,
                       "--switch-output: \"%s\" is not signal, a size such as 100M or a time such as 30s",
                       item);
        bool is_size = strcmp(unit, "m") != 0 && units_parse_size(item, &(uint64_t){0}, NULL) == 0;
        uint64_t value =
            parse_positive(state, "--switch-output", item, is_size ? units_parse_size : units_parse_duration);
        if (!is_size && value < SWITCH_NS_MIN)
            argp_error(state, "--switch-output: the shortest time is 10ms");
        set(state, is_size ? "switchBytes" : "switchNs", json_object_new_uint64(value));
    }
}

static void check(struct argp_state *state, const struct record_options *options)
{
    if (json_object_object_get(options->parameters, "frequencyHz") &&
        json_object_object_get(options->parameters, "period"))
        argp_error(state, "give -F or -c, not both");
    if (options->max_files && !options->switches_files)
        argp_error(state, "--switch-max-files needs --switch-output");
    if (options->switches_files && strcmp(options->output, "-") == 0)
        argp_error(state, "--switch-output needs a file, not -o -");
}

static error_t parse_flag(int key, struct argp_state *state)
{
    static const struct {
        int key;
        const char *member;
    } flags[] = {
        {'s', "threadCounts"},
        {'i', "noInherit"},
        {'d', "sampleAddress"},
        {OPTION_PER_THREAD, "perThread"},
        {OPTION_OVERWRITE, "overwrite"},
        {OPTION_SAMPLE_CPU, "sampleCpu"},
        {OPTION_SWITCH_OUTPUT, "switchFiles"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if (flags[i].key == key) {
            set(state, flags[i].member, json_object_new_boolean(true));
            return 0;
        }
    return ARGP_ERR_UNKNOWN;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct record_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        job_options_attach(&options->job, children, state);
        return 0;
    case 'e':
        return -job_options_append(&options->events, argument);
    case 'F':
        set(state, "frequencyHz",
            json_object_new_uint64(strcasecmp(argument, "max") == 0
                                       ? INT64_MAX
                                       : parse_positive(state, "-F", argument, units_parse_number)));
        return 0;
    case 'c':
        set(state, "period",
            json_object_new_uint64(parse_positive(state, "-c", argument, units_parse_number)));
        return 0;
    case 'g':
        if (!json_object_object_get(options->parameters, "callGraph"))
            set(state, "callGraph", json_object_new_string("fp"));
        return 0;
    case OPTION_CALL_GRAPH:
        parse_call_graph(state, strdupa(argument));
        return 0;
    case 'm':
        argument = strdupa(argument);
        parse_buffer(state, "bufferBytes", next_item(&argument));
        parse_buffer(state, "traceBufferBytes", next_item(&argument));
        return 0;
    case 'o':
        options->output = argument;
        return 0;
    case OPTION_SWITCH_OUTPUT:
        options->switches_files = true;
        parse_switch(state, argument ? strdupa(argument) : NULL);
        return parse_flag(key, state);
    case OPTION_SWITCH_MAX_FILES:
        options->max_files = parse_positive(state, "--switch-max-files", argument, units_parse_number);
        return 0;
    case 'q':
        options->quiet = true;
        return 0;
    case 'B':
    case 'N':
    case 'T':
    case OPTION_NO_BPF_EVENT:
        return 0;
    case ARGP_KEY_END:
        check(state, options);
        return 0;
    default:
        return parse_flag(key, state);
    }
}

void record_options_parse(struct record_options *options, int argc, char **argv)
{
    static const struct argp argp = {
        option_table,
        parse_option,
        "[[--] COMMAND...]",
        "Sample events into a perf.data file, for perf report and perf script. With no target, sample all "
        "CPUs.\v"
        "Examples:\n"
        "  perfctl record -g -- make\n"
        "  perfctl record -G nginx.service --timeout 10s\n"
        "  perfctl record -a --switch-output=100M --switch-max-files 10",
        children,
    };
    *options = (struct record_options){.parameters = json_object_new_object(), .output = "perf.data"};
    struct json_object *words = json_object_new_array();
    for (size_t i = 0, size = 0; i < (size_t)argc && (size += strlen(argv[i]) + 8) < COMMAND_LINE_BYTES_MAX;
         i++)
        json_object_array_add(words, name_to_json(argv[i]));
    json_object_object_add(options->parameters, "commandLine", words);

    usage_parse(&argp, argc, argv, options);
    if (options->events)
        json_object_object_add(options->parameters, "events", name_to_json(options->events));
}

void record_options_release(struct record_options *options)
{
    job_options_release(&options->job);
    json_object_put(TAKE(options->parameters));
    free(TAKE(options->events));
}
