/* perfd: reads its options, starts the features, and runs the loop until it is told to stop. */

#include <argp.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "daemon/counts/counts.h"
#include "daemon/jobs/job.h"
#include "daemon/log.h"
#include "daemon/service/reload.h"
#include "daemon/service/service.h"
#include "daemon/socket/server.h"
#include "lib/varlink/message.h"

#define EXIT_USAGE 2

enum {
    OPTION_SOCKET = 256,
    OPTION_STATE_DIR,
    OPTION_LISTEN,
    OPTION_CHECK,
    OPTION_DUMP
};

struct options {
    struct settings_source source;
    const char *socket;
    bool check, dump;
};

static const int stop_signals[] = {SIGTERM, SIGINT};

/* The daemon, and what only this file needs to take it down. */
struct process {
    struct daemon daemon;
    gid_t admin_group;
    struct event *stop_events[ARRAY_SIZE(stop_signals)];
    struct reload *reload;
    size_t n_started;
};

const char *argp_program_version = "perfd " PACKAGE_VERSION;

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case 'c':
        options->source.path = argument;
        return 0;
    case 'e':
        options->source.events = argument;
        return 0;
    case OPTION_SOCKET:
        options->socket = argument;
        return 0;
    case OPTION_STATE_DIR:
        options->source.state_directory = argument;
        return 0;
    case OPTION_LISTEN:
        options->source.listen = argument;
        return 0;
    case OPTION_CHECK:
        options->check = true;
        return 0;
    case OPTION_DUMP:
        options->dump = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void parse_options(int argc, char **argv, struct options *options)
{
    static const struct argp_option table[] = {
        {"config", 'c', "FILE", 0, "Read FILE and FILE.d/*.conf, not " SETTINGS_DEFAULT_PATH},
        {"socket", OPTION_SOCKET, "PATH", 0, "Serve on PATH, not " VARLINK_DEFAULT_SOCKET},
        {"state-dir", OPTION_STATE_DIR, "DIR", 0, "Keep the history in DIR"},
        {"events", 'e', "LIST", 0, "Count these events, in perf's syntax"},
        {"listen", OPTION_LISTEN, "ADDR:PORT", 0, "Serve /metrics over HTTP"},
        {"check-config", OPTION_CHECK, NULL, 0, "Check the configuration and exit"},
        {"dump-config", OPTION_DUMP, NULL, 0, "Print every setting with its meaning and value, and exit"},
        {0},
    };
    static const struct argp argp = {
        .options = table,
        .parser = parse_option,
        .doc = "Count perf events for every cgroup, and serve the counts to perfctl.\v"
               "Options override the configuration files: see perfd.conf(5).",
    };
    argp_err_exit_status = EXIT_USAGE;
    if (argp_parse(&argp, argc, argv, 0, NULL, options) != 0)
        exit(EXIT_FAILURE);
}

static void prepare_process(void)
{
    /* A client's pipe or file that takes no more is an error for its job alone. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    /* There are events times CPUs fds, and more for each job. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    /* Workers are seldom busy, and an arena for each would hold on to what they freed. */
    mallopt(M_ARENA_MAX, 1);
}

static void on_stop(evutil_socket_t number, short what, void *base)
{
    event_base_loopbreak(base);
}

static int make_loop(struct process *process)
{
    struct event_config *wishes = event_config_new();
    if (!wishes)
        return -ENOMEM;
    event_config_set_flag(wishes, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = process->daemon.base = event_base_new_with_config(wishes);
    event_config_free(wishes);
    if (!base)
        return negative_errno();
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
        process->stop_events[i] = evsignal_new(base, stop_signals[i], on_stop, base);
        if (!process->stop_events[i] || event_add(process->stop_events[i], NULL) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int take_socket(struct daemon *daemon, const char *path, struct reason *reason)
{
    int fd = service_take_socket(daemon->service);
    if (fd < 0)
        return server_claim(daemon->server, path, reason);
    int r = server_adopt(daemon->server, fd);
    return r < 0 ? reason_set(reason, r, "cannot use the socket that systemd passed: %m") : 0;
}

static int start(struct process *process, const struct options *options, struct reason *reason)
{
    struct daemon *daemon = &process->daemon;
    int r;
    if ((r = service_new(daemon, &daemon->service)) < 0 || (r = make_loop(process)) < 0 ||
        (r = workers_new(daemon->base, &daemon->workers)) < 0 ||
        (r = server_new(daemon->base, &daemon->server)) < 0 ||
        (r = reload_new(daemon, &options->source, &process->reload)) < 0)
        return reason_set(reason, r, "cannot start: %m");
    server_set_admin_group(daemon->server, process->admin_group);
    if ((r = take_socket(daemon, options->socket, reason)) < 0)
        return r;

    while (daemon_features[process->n_started]) {
        const struct feature *feature = daemon_features[process->n_started++];
        if (feature->start && (r = feature->start(daemon, reason)) < 0)
            return *reason->text ? r : reason_set(reason, r, "cannot start: %m");
    }
    if ((r = server_listen(daemon->server, reason)) < 0)
        return r;
    /* Loading BPF needs megabytes of kernel types for a moment. */
    malloc_trim(0);
    r = service_ready(daemon->service);
    return r < 0 ? reason_set(reason, r, "cannot start: %m") : 0;
}

static void stop(struct process *process)
{
    struct daemon *daemon = &process->daemon;
    reload_abandon(process->reload);
    /* Jobs end while their clients can still hear the result. */
    if (daemon->jobs)
        jobs_drain(daemon->jobs);
    if (daemon->server)
        server_close(daemon->server);
    while (process->n_started) {
        const struct feature *feature = daemon_features[--process->n_started];
        if (feature->stop)
            feature->stop(daemon);
    }
    if (daemon->workers)
        workers_free(daemon->workers);
    reload_free(process->reload);
    if (daemon->server)
        server_free(daemon->server);
    service_free(daemon->service);
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        if (process->stop_events[i])
            event_free(process->stop_events[i]);
    if (daemon->base)
        event_base_free(daemon->base);
}

static int serve(struct process *process, const struct options *options, struct reason *reason)
{
    int r = start(process, options, reason);
    if (r >= 0) {
        log_event(LOG_INFO, "started", "version " PACKAGE_VERSION " is counting");
        if (event_base_dispatch(process->daemon.base) < 0)
            r = reason_set(reason, negative_errno(), "the event loop failed: %m");
        service_stopping(process->daemon.service);
    }
    stop(process);
    return r;
}

static int inspect(const struct config *config, const struct options *options, struct reason *reason)
{
    int r = options->check ? counts_check(config, reason) : 0;
    if (r < 0)
        return r;
    AUTO(buffer_release) struct buffer text = {0};
    if (options->dump)
        config_dump(config, &text);
    else
        buffer_add_text(&text, "The configuration is valid.\n");
    if (!buffer_string(&text) || fputs(text.data, stdout) < 0 || fflush(stdout) < 0)
        return reason_set(reason, negative_errno(), "cannot write the output: %m");
    return 0;
}

int main(int argc, char **argv)
{
    struct options options = {.socket = VARLINK_DEFAULT_SOCKET};
    parse_options(argc, argv, &options);
    prepare_process();

    struct process process = {0};
    struct reason reason = {0};
    int r = settings_load(&options.source, &process.daemon.config, &process.admin_group, &reason);
    if (r >= 0)
        r = options.check || options.dump ? inspect(process.daemon.config, &options, &reason)
                                          : serve(&process, &options, &reason);
    config_free(process.daemon.config);
    if (r < 0)
        log_event(LOG_ERR, "failed", "%s", reason.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
