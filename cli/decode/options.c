#include "cli/decode/options.h"

#include <ctype.h>

#include "cli/usage.h"
#include "lib/coresight/step.h"

#define DEFAULT_PERIOD 100000
#define ALL_KINDS ((1U << BRANCH_KINDS) - 1)
#define CALL_KINDS                                                                                           \
    (1U << BRANCH_CALL | 1U << BRANCH_SYSCALL | 1U << BRANCH_EXCEPTION | 1U << BRANCH_INTERRUPT |            \
     1U << BRANCH_TRACE_START | 1U << BRANCH_TRACE_END)
#define RETURN_KINDS                                                                                         \
    (1U << BRANCH_RETURN | 1U << BRANCH_SYSCALL_RETURN | 1U << BRANCH_EXCEPTION_RETURN |                     \
     1U << BRANCH_TRACE_START | 1U << BRANCH_TRACE_END)

enum {
    OPTION_SYMFS = 256,
    OPTION_ITRACE,
    OPTION_JSON,
    OPTION_FORMAT,
};

static const struct argp_option option_table[] = {
    {"input", 'i', "FILE", 0, "The recording: perf.data unless given, - for standard input"},
    {"output", 'o', "FILE", 0, "Write here instead of to standard output"},
    {"symfs", OPTION_SYMFS, "DIR", 0, "Look for the traced programs below this folder"},
    {"vmlinux", 'k', "FILE", 0, "The traced kernel's image"},
    {"itrace", OPTION_ITRACE, "LETTERS", 0,
     "What to print: b branches (the default), c calls, r returns, iNi every Nth instruction; T takes the "
     "trace's timestamps for the kernel's clock"},
    {"json", OPTION_JSON, 0, 0, "Print a JSON object on each line"},
    {"dump", 'D', 0, 0, "List the trace's packets"},
    {"format", OPTION_FORMAT, "FORMAT", 0,
     "Count instructions by call stack: summary, folded, pprof or html"},
    {0},
};

/* Returns what follows the period. */
static const char *parse_period(const char *text, struct argp_state *state)
{
    struct decode_options *options = state->input;
    options->period = DEFAULT_PERIOD;
    if (!isdigit((unsigned char)*text))
        return text;
    char *end;
    errno = 0;
    options->period = strtoull(text, &end, 10);
    if (errno || options->period == 0)
        argp_error(state, "the period in --itrace must be a number from 1 to 2^64 - 1");
    if (*end && strchr("tmun", *end))
        argp_error(state, "the period in --itrace must be in instructions, as in i1000i");
    return end + (*end == 'i');
}

static void parse_itrace(const char *text, struct argp_state *state)
{
    struct decode_options *options = state->input;
    while (*text) {
        char letter = *text++;
        if (letter == 'i')
            text = parse_period(text, state);
        else if (letter == 'b' || letter == 'c' || letter == 'r')
            options->kinds |= letter == 'b' ? ALL_KINDS : letter == 'c' ? CALL_KINDS : RETURN_KINDS;
        else if (letter == 'T')
            options->recording.trust_timestamps = true;
        else if (letter != ',' && letter != ' ')
            argp_error(state, "--itrace has no letter '%c': use b, c, r, iNi or T", letter);
    }
}

static void settle(struct decode_options *options, struct argp_state *state)
{
    bool samples = options->kinds || options->period;
    if (options->dump + options->profile + samples > 1)
        argp_error(state, "choose one of --itrace, --dump and --format");
    if (options->profile && options->json)
        argp_error(state, "choose one of --json and --format");
    if (!options->dump && !options->profile && !samples && !options->json) {
        options->format = render_format_of_path(options->output, RENDER_SUMMARY);
        options->profile = options->format != RENDER_SUMMARY;
    }
    if (options->format == RENDER_PPROF && strcmp(options->output, "-") == 0 && isatty(STDOUT_FILENO))
        argp_error(state, "pprof is not text: name a file with -o");
    if (!samples)
        options->kinds = ALL_KINDS;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct decode_options *options = state->input;
    struct reason reason;
    switch (key) {
    case 'i':
        options->input = argument;
        return 0;
    case 'o':
        options->output = argument;
        return 0;
    case OPTION_SYMFS:
        options->recording.symfs = argument;
        return 0;
    case 'k':
        options->recording.vmlinux = argument;
        return 0;
    case OPTION_ITRACE:
        parse_itrace(argument, state);
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case 'D':
        options->dump = true;
        return 0;
    case OPTION_FORMAT:
        options->profile = true;
        if (render_parse_format(argument, &options->format, &reason) < 0)
            argp_error(state, "%s", reason.text);
        return 0;
    case ARGP_KEY_END:
        settle(options, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

void decode_options_parse(int argc, char **argv, struct decode_options *options)
{
    static const struct argp argp = {option_table, parse_option, NULL,
                                     "Decode Arm CoreSight trace from a perf.data file. Needs no daemon."};
    *options = (struct decode_options){.input = "perf.data", .output = "-"};
    usage_parse(&argp, argc, argv, options);
}
