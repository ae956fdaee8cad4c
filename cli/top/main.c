/* perfctl top: follows the daemon's stream of counts, on the screen or as text. */

#include <poll.h>
#include <signal.h>

#include "cli/client.h"
#include "cli/filter.h"
#include "cli/top/batch.h"
#include "cli/top/figures.h"
#include "cli/top/paint.h"
#include "cli/top/screen.h"
#include "cli/usage.h"
#include "lib/base/clock.h"

#define BATCH_ROWS 50
#define BASELINE_ROWS 200 /* throttling needs two readings, and the first update's rows are not known yet */
#define DELAY_MIN_NS (100 * NS_PER_MS)
#define DELAY_MAX_NS (3600 * NS_PER_S)

struct top {
    struct json_object *parameters;
    uint64_t delay_ns, iterations, max_rows;
    bool batch, has_iterations, has_layout;

    struct client *counts, *context;
    bool asking; /* for context */
    struct model model;
    struct view view;
    struct screen screen;
    struct reason reason;
};

static volatile sig_atomic_t stopped;

static void top_release(struct top *top)
{
    client_free(top->counts);
    client_free(top->context);
    json_object_put(top->parameters);
    view_release(&top->view);
    model_release(&top->model);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct top *top = state->input;
    int r = 0;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = top->parameters;
        break;
    case 'b':
        top->batch = true;
        break;
    case 'd':
        r = units_parse_duration(argument, &top->delay_ns, &top->reason);
        if (r == 0 && (top->delay_ns < DELAY_MIN_NS || top->delay_ns > DELAY_MAX_NS))
            argp_error(state, "--delay must be from 100ms to 1h");
        break;
    case 'n':
        top->has_iterations = true;
        r = units_parse_number(argument, &top->iterations, &top->reason);
        break;
    case 'l':
        r = units_parse_number(argument, &top->max_rows, &top->reason);
        break;
    case 's':
        snprintf(top->view.sort_key, sizeof top->view.sort_key, "%s", argument);
        break;
    case 't':
    case 'f':
        top->has_layout = true;
        top->view.tree = key == 't';
        break;
    case 'i':
        top->view.hide_idle = true;
        break;
    case ARGP_KEY_ARG:
        return filter_add(top->parameters, "cgroups", argument);
    default:
        return ARGP_ERR_UNKNOWN;
    }
    if (r < 0)
        argp_error(state, "%s", top->reason.text);
    return 0;
}

/* Returns 1 if the reply completes an interval. */
static int receive_counts(struct top *top)
{
    const char *reply;
    size_t size;
    int r = client_receive_raw(top->counts, &reply, &size, &top->reason);
    if (r < 0)
        return r;
    r = model_read(&top->model, reply);
    return r < 0 ? reason_set(&top->reason, r, "cannot read the counts: %m") : r;
}

static int receive_interval(struct top *top)
{
    int r;
    while ((r = receive_counts(top)) == 0)
        ;
    if (r < 0)
        return r;
    if (view_update(&top->view, &top->model) == -ENOMEM)
        return reason_set(&top->reason, -ENOMEM, "%m");
    return 0;
}

static bool sorts_by_context(const struct top *top)
{
    return top->view.columns[top->view.sort_column].kind == COLUMN_FIGURE;
}

static int ask_context(struct top *top, size_t first, size_t count)
{
    const struct view *view = &top->view;
    bool baseline = top->batch && top->model.tick == 1;
    struct json_object *parameters =
        top->asking ? NULL
        : sorts_by_context(top)
            ? figures_ask(&top->model, top->model.nodes, top->model.n_nodes, baseline)
            : figures_ask(&top->model, view->lines + first, MIN(count, view->n_lines - first), baseline);
    if (!parameters)
        return 0;
    top->asking = true;
    return client_send(top->context, &(struct client_request){FIGURES_METHOD, parameters, true},
                       &top->reason);
}

/* The counts are worth showing without context, so a refusal is no failure. */
static int receive_context(struct top *top)
{
    const char *reply;
    size_t size;
    int r = client_receive_raw(top->context, &reply, &size, &top->reason);
    top->asking = r > 0;
    if (r < 0)
        return r == -ECONNRESET ? r : 0;
    if ((r = figures_read(&top->model, reply)) < 0)
        return reason_set(&top->reason, r, "cannot read the context: %m");
    if (!top->asking && sorts_by_context(top))
        view_update(&top->view, &top->model);
    return 0;
}

static bool is_over(const struct top *top)
{
    return top->iterations > 0 && top->model.tick > top->iterations;
}

static int fetch_context(struct top *top, size_t rows)
{
    int r = ask_context(top, 0, rows);
    while (r == 0 && top->asking)
        r = receive_context(top) ?: ask_context(top, 0, rows);
    return r;
}

static int run_batch(struct top *top)
{
    size_t rows = top->max_rows ?: SIZE_MAX;
    int r = fetch_context(top, MAX(rows, BASELINE_ROWS));
    while (r == 0 && !is_over(top) && (r = receive_interval(top)) == 0 && (r = fetch_context(top, rows)) == 0)
        if ((r = batch_print(&top->view, &top->model, rows)) < 0)
            return reason_set(&top->reason, r, "cannot write the output: %m");
    return r;
}

static void on_signal(int number)
{
    stopped = true;
}

/* Signals come only while it waits, so that none is missed. */
static sigset_t hold_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH};
    sigset_t held, waiting;
    sigemptyset(&held);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        sigaddset(&held, numbers[i]);
        if (numbers[i] != SIGWINCH)
            signal(numbers[i], on_signal);
    }
    sigprocmask(SIG_BLOCK, &held, &waiting);
    return waiting;
}

/* After new counts, drawing waits for their context, unless that is late. */
static int run_screen(struct top *top)
{
    sigset_t waiting = hold_signals();
    struct screen *screen = &top->screen;
    struct pollfd fds[] = {
        {STDIN_FILENO, POLLIN}, {client_fd(top->counts), POLLIN}, {client_fd(top->context), POLLIN}};
    int r = 0;
    for (bool urgent = true; r == 0 && !stopped && !(fds[0].revents & POLLHUP);) {
        screen_settle(screen);
        urgent |= top->asking;
        if ((r = ask_context(top, screen->first, screen->height)) < 0)
            break;
        if (urgent || !top->asking)
            screen_draw(screen);
        if (is_over(top) && !top->asking)
            break;

        fds[0].revents = 0;
        fds[2].fd = top->asking ? client_fd(top->context) : -1;
        urgent = !client_ready(top->counts) && !(top->asking && client_ready(top->context)) &&
                 (ppoll(fds, ARRAY_SIZE(fds), NULL, &waiting) < 0 || fds[0].revents);
        stopped |= !screen_read_keys(screen);
        while (r == 0 && top->asking && client_ready(top->context))
            r = receive_context(top);
        if (r == 0 && client_ready(top->counts))
            r = receive_interval(top);
    }
    return r;
}

static int unknown_sort_key(struct top *top)
{
    reason_format(&top->reason, 0, "cannot sort by \"%.100s\"; the columns are:", top->view.sort_key);
    for (size_t i = 0; i < top->view.n_columns; i++)
        reason_format(&top->reason, 0, "%s %s", top->reason.text, top->view.columns[i].key);
    return -ENOENT;
}

static int run(struct top *top)
{
    json_object_object_add(top->parameters, "intervalMs", json_object_new_uint64(top->delay_ns / NS_PER_MS));
    json_object_object_add(top->parameters, "changedOnly", json_object_new_boolean(true));
    json_object_object_add(top->parameters, "names", json_object_new_boolean(true));
    int r = client_connect(&top->counts, &top->reason) ?: client_connect(&top->context, &top->reason);
    r = r
            ?: client_send(top->counts,
                           &(struct client_request){"io.perfd.WatchCounts", TAKE(top->parameters), true},
                           &top->reason);
    r = r ?: receive_interval(top);
    if (r == 0 && view_update(&top->view, &top->model) == -ENOENT)
        r = unknown_sort_key(top);
    if (r < 0 || top->batch)
        return r ?: run_batch(top);
    if ((r = paint_open(&top->reason)) < 0)
        return r;
    r = run_screen(top);
    paint_close();
    return r;
}

int main(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"delay", 'd', "TIME", 0, "The time between updates (default: 1s)"},
        {"iterations", 'n', "N", 0, "Exit after N updates; 0 for never"},
        {"sort", 's', "COLUMN", 0, "Sort by an event, or ipc, throttled, cpu-psi, memory, path, ..."},
        {"tree", 't', NULL, 0, "A tree with totals (the default on a screen)"},
        {"flat", 'f', NULL, 0, "A list with each cgroup's own counts (the default in batch mode)"},
        {"hide-idle", 'i', NULL, 0, "Leave out cgroups that did nothing"},
        {"batch", 'b', NULL, 0, "Print plain text"},
        {"limit", 'l', "N", 0, "In batch mode, print at most N rows; 0 for all (default: 50)"},
        {0},
    };
    static const struct argp_child children[] = {{&filter_argp}, {0}};
    static const struct argp argp = {
        options, parse_option, "[GLOB...]",
        "Watch cgroups live. Press ? for the keys.\vWithout a terminal, it prints one update in batch mode.",
        children};
    AUTO(top_release)
    struct top top = {
        .parameters = json_object_new_object(),
        .delay_ns = NS_PER_S,
        .max_rows = BATCH_ROWS,
        .screen = {&top.view, &top.model},
    };
    if (!top.parameters)
        return complain("out of memory");
    usage_parse(&argp, argc, argv, &top);
    bool terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    top.batch |= !terminal;
    if (!top.has_iterations && !terminal)
        top.iterations = 1;
    if (!top.has_layout)
        top.view.tree = !top.batch;
    return run(&top) < 0 ? complain("%s", top.reason.text) : EXIT_SUCCESS;
}
