/* perfctl context: what the controllers know of each cgroup. */

#include "lib/context/context.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/counts/notes.h"
#include "cli/filter.h"
#include "cli/usage.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/varlink/members.h"

#define COLUMN_WIDTH 10

enum {
    OPTION_JSON = 256
};

static struct readable percent(double value)
{
    struct readable out;
    snprintf(out.text, sizeof out.text, "%.1f%%", value);
    return out;
}

static const struct column {
    const char *title;
    enum context_field field;
    struct readable (*format)(double value);
} columns[] = {
    {"throttles", CONTEXT_THROTTLED_PERIODS, units_count},
    {"throttled", CONTEXT_THROTTLED_NS, units_duration},
    {"memory", CONTEXT_MEMORY_BYTES, units_size},
    {"limit", CONTEXT_MEMORY_LIMIT_BYTES, units_size},
    {"oom-kills", CONTEXT_OOM_KILLS, units_count},
    {"read", CONTEXT_READ_BYTES, units_size},
    {"written", CONTEXT_WRITE_BYTES, units_size},
    {"cpu-psi", CONTEXT_CPU_SOME_AVG10, percent},
    {"memory-psi", CONTEXT_MEMORY_SOME_AVG10, percent},
    {"io-psi", CONTEXT_IO_SOME_AVG10, percent},
};

struct options {
    struct json_object *parameters;
    const struct column *sort; /* NULL for by path */
    uint64_t limit;
    bool json;
};

struct row {
    struct json_object *figures;
    const char *path;
    double rank;
};

static const struct column *find_column(struct argp_state *state, const char *title)
{
    for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
        if (strcasecmp(title, columns[i].title) == 0)
            return &columns[i];
    if (strcasecmp(title, "path") != 0)
        argp_error(state, "--sort takes path, or a column's title such as throttled or memory");
    return NULL;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct reason reason;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->parameters;
        return 0;
    case 'k':
        for (unsigned kind = 0; kind < CONTEXT_KINDS; kind++)
            if (context_kind_bit(argument) == 1U << kind)
                return filter_add(options->parameters, "kinds", context_kind_names[kind]);
        argp_error(state, "--kind takes cpu, memory, io or pressure");
        return 0;
    case 's':
        options->sort = find_column(state, argument);
        return 0;
    case 'n':
        if (units_parse_number(argument, &options->limit, &reason) < 0)
            argp_error(state, "--limit: %s", reason.text);
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case ARGP_KEY_ARG:
        return filter_add(options->parameters, "cgroups", argument);
    case ARGP_KEY_END:
        if (options->json && (options->sort || options->limit))
            argp_error(state, "--json prints the daemon's reply as it is: it takes no --sort or --limit");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static struct json_object *figure(const struct row *row, const struct column *column)
{
    return json_object_object_get(row->figures, context_fields[column->field].member);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return (a->rank < b->rank) - (a->rank > b->rank) ?: strcmp(a->path, b->path);
}

/* A column that no row has is left out. */
static void add_table(struct buffer *out, const struct row *rows, size_t n_rows)
{
    const struct column *shown[ARRAY_SIZE(columns)];
    size_t n_shown = 0;
    for (const struct column *column = columns; column < columns + ARRAY_SIZE(columns); column++)
        for (size_t i = 0; i < n_rows; i++)
            if (figure(&rows[i], column)) {
                shown[n_shown++] = column;
                buffer_printf(out, "%*s  ", COLUMN_WIDTH, column->title);
                break;
            }
    buffer_add_text(out, "cgroup\n");
    for (const struct row *row = rows; row < rows + n_rows; row++) {
        for (size_t i = 0; i < n_shown; i++) {
            struct json_object *value = figure(row, shown[i]);
            buffer_printf(out, "%*s  ", COLUMN_WIDTH,
                          value ? shown[i]->format(json_object_get_double(value)).text : "-");
        }
        text_add_printable(out, row->path, strlen(row->path));
        buffer_add_char(out, '\n');
    }
}

static int print_table(const struct options *options, const char *reply)
{
    AUTO(json_object_putp) struct json_object *root = json_tokener_parse(reply);
    struct json_object *cgroups = json_object_object_get(root, "cgroups");
    size_t n_rows = list_length(cgroups);
    AUTO(freep) struct row *rows = calloc(n_rows + 1, sizeof *rows);
    if (!cgroups || !rows)
        return complain("out of memory");
    if (n_rows == 0)
        return complain("no cgroup matches: \"perfctl context\" lists them all");
    for (size_t i = 0; i < n_rows; i++) {
        rows[i].figures = json_object_array_get_idx(cgroups, i);
        rows[i].path = member_text(rows[i].figures, "path");
        rows[i].rank = options->sort ? json_object_get_double(figure(&rows[i], options->sort)) : 0;
    }
    qsort(rows, n_rows, sizeof *rows, compare_rows);
    AUTO(buffer_release) struct buffer out = {0};
    add_table(&out, rows, MIN(n_rows, options->limit ?: n_rows));
    return print_output(&out);
}

int command_context(int argc, char **argv)
{
    static const struct argp_option table[] = {
        {"kind", 'k', "KIND", 0, "Read only cpu, memory, io or pressure; may be repeated"},
        {"sort", 's', "COLUMN", 0, "Sort by this column (default: path)"},
        {"limit", 'n', "N", 0, "Show only the first N rows"},
        {"json", OPTION_JSON, NULL, 0, "Print the reply as one JSON object"},
        {0},
    };
    static const struct argp_child children[] = {{&filter_argp}, {0}};
    static const struct argp argp = {table, parse_option, "[GLOB...]",
                                     "Show throttling, memory, I/O and pressure per cgroup.", children};
    AUTO(json_object_putp) struct json_object *parameters = json_object_new_object();
    if (!parameters)
        return complain("out of memory");
    struct options options = {parameters};
    usage_parse(&argp, argc, argv, &options);

    AUTO(client_freep) struct client *client = NULL;
    struct reason reason;
    const char *reply;
    size_t size;
    if (client_connect(&client, &reason) < 0 ||
        client_send(client, &(struct client_request){"io.perfd.Context.Get", TAKE(parameters)}, &reason) <
            0 ||
        client_receive_raw(client, &reply, &size, &reason) < 0)
        return complain("%s", reason.text);
    if (!options.json)
        return print_table(&options, reply);
    AUTO(buffer_release) struct buffer out = {0};
    buffer_printf(&out, "%s\n", reply);
    return print_output(&out);
}
