/* perfctl counts */

#include <locale.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/counts/notes.h"
#include "cli/counts/table.h"
#include "cli/filter.h"
#include "cli/usage.h"
#include "lib/base/units.h"

#define ROWS_START ",\"cgroups\":["
#define ROWS_END "]}"

enum {
    OPTION_JSON = 256,
    OPTION_SELF,
    OPTION_NAMES,
};

struct options {
    struct json_object *parameters;
    struct table_options table;
    bool json, self;
};

/* Commas between the slashes of pmu/a=1,b=2/ belong to the name. */
static error_t add_events(struct json_object *parameters, char *list)
{
    error_t error = 0;
    for (char *name = list; !error && *(name += strspn(name, ", {}"));) {
        char *end = name;
        for (bool inside = false; *end && (inside || !strchr(", }", *end)); end++)
            inside ^= *end == '/';
        AUTO(freep) char *copy = strndup(name, (size_t)(end - name));
        error = copy ? filter_add(parameters, "events", copy) : ENOMEM;
        name = end;
    }
    return error;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    struct reason reason;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->parameters;
        return 0;
    case ARGP_KEY_ARG:
        return filter_add(options->parameters, "cgroups", argument);
    case 'e':
        return add_events(options->parameters, argument);
    case 's':
        options->table.sort = argument;
        return 0;
    case 'n':
        if (units_parse_number(argument, &options->table.limit, &reason) < 0)
            argp_error(state, "--limit: %s", reason.text);
        return 0;
    case 'r':
        options->table.reverse = true;
        return 0;
    case 't':
        options->table.tree = true;
        return 0;
    case 'x':
        options->table.exact = true;
        return 0;
    case OPTION_SELF:
        options->self = true;
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case OPTION_NAMES:
        return json_object_object_add(options->parameters, "names", json_object_new_boolean(true)) < 0
                   ? ENOMEM
                   : 0;
    case ARGP_KEY_END:
        if (options->json &&
            (options->table.sort || options->table.limit || options->table.reverse || options->table.tree))
            argp_error(state, "--json prints the daemon's reply as it is: it takes no --sort, --reverse, "
                              "--limit or --tree");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void parse_options(int argc, char **argv, struct options *options)
{
    static const struct argp_option table[] = {
        {"event", 'e', "LIST", 0, "Only these of the counted events"},
        {"self", OPTION_SELF, NULL, 0, "What each cgroup's own tasks did, without its descendants"},
        {"tree", 't', NULL, 0, "Show children below their parents"},
        {"sort", 's', "COLUMN", 0, "Sort by this column, or by \"path\" (default: the first column)"},
        {"reverse", 'r', NULL, 0, "Reverse the order"},
        {"limit", 'n', "N", 0, "Show only the first N rows"},
        {"exact", 'x', NULL, 0, "Show whole counts, without rounding or units"},
        {"json", OPTION_JSON, NULL, 0, "Print the reply as one JSON object"},
        {"names", OPTION_NAMES, NULL, 0, "With --json, add each cgroup's unit, container and pod"},
        {0},
    };
    const struct argp_child children[] = {{&filter_argp}, {0}};
    const struct argp argp = {
        table, parse_option, "[GLOB...]",
        "Show what each cgroup has used since counting began.\v"
        "A GLOB is a path such as '/system.slice/*', where * matches slashes too, or a name "
        "such as nginx.service.",
        children};
    usage_parse(&argp, argc, argv, options);
}

/* Joins the replies into one object, without parsing them: each ends with its share of the rows. */
static int print_json(struct client *client, struct reason *reason)
{
    bool first = true, any_rows = false;
    for (int more = 1; more; first = false) {
        const char *reply;
        size_t size;
        if ((more = client_receive_raw(client, &reply, &size, reason)) < 0)
            return more;
        const char *rows = strstr(reply, ROWS_START), *end = reply + size - strlen(ROWS_END);
        if (!rows || (rows += strlen(ROWS_START)) > end)
            return reason_set(reason, -EBADMSG, "cannot read the daemon's reply: %m");
        if (any_rows && rows < end)
            putchar(',');
        any_rows = any_rows || rows < end;
        const char *start = first ? reply : rows;
        fwrite(start, 1, (size_t)(end - start), stdout);
    }
    puts(ROWS_END);
    return 0;
}

static int add_table(struct client *client, const struct options *options, struct buffer *out,
                     struct reason *reason)
{
    AUTO(listing_release) struct listing listing = {.self = options->self};
    for (int more = 1; more;) {
        const char *reply;
        size_t size;
        if ((more = client_receive_raw(client, &reply, &size, reason)) < 0)
            return more;
        int r = listing_add_reply(&listing, reply);
        if (r < 0)
            return reason_set(reason, r, "cannot read the daemon's reply: %m");
    }
    if (listing.n_rows == 0)
        return reason_set(reason, -ENOENT, "no cgroup matches: \"perfctl counts\" lists them all");
    if (options->table.tree)
        setlocale(LC_CTYPE, "");
    int r = table_add(&listing, &options->table, out, reason);
    if (r == 0)
        notes_add(listing.events, out);
    return r;
}

int command_counts(int argc, char **argv)
{
    AUTO(json_object_putp) struct json_object *parameters = json_object_new_object();
    if (!parameters)
        return complain("%s", strerror(ENOMEM));
    struct options options = {.parameters = parameters};
    parse_options(argc, argv, &options);

    AUTO(client_freep) struct client *client = NULL;
    AUTO(buffer_release) struct buffer out = {0};
    struct reason reason;
    if (client_connect(&client, &reason) < 0 ||
        client_send(client, &(struct client_request){"io.perfd.GetCounts", TAKE(parameters), .more = true},
                    &reason) < 0 ||
        (options.json ? print_json(client, &reason) : add_table(client, &options, &out, &reason)) < 0)
        return complain("%s", reason.text);
    return print_output(&out);
}
