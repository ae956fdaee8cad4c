/* perfctl stat: runs the job, as often as asked, and prints what it counted. */

#include <langinfo.h>
#include <locale.h>
#include <signal.h>

#include "cli/commands.h"
#include "cli/jobs/run.h"
#include "cli/stat/request.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/stat/repeat.h"
#include "lib/stat/wire.h"

#define INTERVALS_PER_HEADING 25

struct stat_command {
    struct stat_options options;
    struct stat_request request;
    struct stat_style style;
    char thousands[5], point[5];
    int fd, write_error;
    struct buffer out;

    struct stat_table table;
    bool has_table;
    unsigned intervals;
    struct stat_repeat repeat;
};

static void write_out(void *context, struct buffer *out)
{
    struct stat_command *stat = context;
    if (stat->write_error == 0)
        stat->write_error = out->failed ? -ENOMEM : file_write_all(stat->fd, out->data, out->size);
    out->size = 0;
}

static int flush(struct stat_command *stat)
{
    write_out(stat, &stat->out);
    if (stat->write_error < 0 && stat->write_error != -EPIPE)
        complain("cannot write to %s: %s", stat->options.output ?: "the output",
                 strerror(-stat->write_error));
    return stat->write_error;
}

/* With more cgroups than events, perf refuses. Showing all events for each is what must have been meant. */
static void add_table(struct stat_command *stat)
{
    bool positional = stat->request.n_event_cgroups <= stat->table.n_events;
    stat->style.event_cgroups = stat->request.event_cgroups;
    stat->style.n_event_cgroups = positional ? stat->request.n_event_cgroups : 0;
    stat_format_table(&stat->out, &stat->style, &stat->table);
}

static int on_reply(void *context, const char *text, size_t size)
{
    struct stat_command *stat = context;
    int r = stat_wire_read(&stat->table, text);
    if (r == 0)
        return 0;
    stat->has_table = r > 0;
    if (r < 0)
        return -complain("cannot understand perfd's counts: %s", strerror(-r));
    if (!stat->style.intervals)
        return 1;
    if (stat->style.format == STAT_TEXT && stat->intervals++ % INTERVALS_PER_HEADING == 0)
        stat_format_interval_heading(&stat->out, &stat->table);
    stat_request_fill_times(&stat->table, NULL);
    add_table(stat);
    return flush(stat) < 0 ? -EIO : 1;
}

static void describe_target(struct buffer *out, const struct job_options *job)
{
    if (job->cpus)
        buffer_printf(out, "'CPU(s) %s", job->cpus);
    else if (job->all_cpus)
        buffer_add_text(out, "'system wide");
    else if (job->pids || job->tids)
        buffer_printf(out, "%s id '%s", job->pids ? "process" : "thread", job->pids ?: job->tids);
    else
        for (char **word = job->command; word && *word; word++)
            buffer_printf(out, "%c%s", word == job->command ? '\'' : ' ', *word);
    buffer_add_char(out, '\'');
}

static int print_totals(struct stat_command *stat, const struct rusage *usage)
{
    const struct job_options *job = &stat->options.job;
    bool text = stat->style.format == STAT_TEXT;
    bool only_command = !job->all_cpus && !job->cpus && !job->pids && !job->tids;
    AUTO(buffer_release) struct buffer target = {0};
    describe_target(&target, job);
    if (text)
        stat_format_heading(&stat->out, &stat->style, buffer_string(&target) ?: "");
    add_table(stat);
    if (text)
        stat_format_footing(&stat->out, &stat->style, (double)stat->table.span_ns,
                            stat_moments_noise(&stat->repeat.elapsed_ns), only_command ? usage : NULL);
    return flush(stat);
}

static int add_run(struct stat_command *stat, const struct job_outcome *outcome)
{
    stat_request_fill_times(&stat->table, stat->options.job.command ? &outcome->usage : NULL);
    if (stat->options.repeat <= 1)
        return print_totals(stat, &outcome->usage);
    int r = stat_repeat_add(&stat->repeat, &stat->table);
    stat->style.runs += r == 0;
    return r < 0 ? -complain("cannot add up the runs: %s", strerror(-r)) : 0;
}

static int print_means(struct stat_command *stat)
{
    int r = stat_repeat_average(&stat->repeat, &stat->table);
    return r < 0 ? -complain("cannot add up the runs: %s", strerror(-r)) : print_totals(stat, NULL);
}

static int run_all(struct stat_command *stat)
{
    /* A signal between two runs waits for the next, which ends on it, and the runs so far are still shown. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (stat->options.repeat > 1)
        sigprocmask(SIG_BLOCK, &signals, NULL);

    const struct job_request request = {
        .method = "io.perfd.Stat.Run",
        .parameters = stat->request.parameters,
        .raw_reply = on_reply,
        .context = stat,
    };
    int status = 0, r = 0;
    for (uint64_t run = 0; r == 0 && (run < stat->options.repeat || stat->options.repeat == 0); run++) {
        struct job_outcome outcome;
        stat->has_table = false;
        status = job_run(&stat->options.job, &request, &outcome);
        /* A run that was cut short would spoil the mean of whole ones. */
        bool cut_short = outcome.signal || outcome.shut_down;
        if (outcome.completed && stat->has_table && !stat->style.intervals &&
            (!cut_short || stat->style.runs == 0))
            r = add_run(stat, &outcome);
        if (!outcome.completed || cut_short)
            break;
    }
    if (r == 0 && stat->style.runs > 0)
        r = print_means(stat);
    return status ?: r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int open_output(struct stat_command *stat)
{
    const struct stat_options *options = &stat->options;
    if (!options->output) {
        stat->fd = fcntl(options->output_fd, F_DUPFD_CLOEXEC, 0);
        return stat->fd < 0 ? -complain("cannot write to fd %d: %m", options->output_fd) : 0;
    }
    stat->fd =
        open(options->output, O_WRONLY | O_CREAT | O_CLOEXEC | (options->append ? O_APPEND : O_TRUNC), 0666);
    if (stat->fd < 0)
        return -complain("cannot open %s: %m", options->output);
    char date[32];
    buffer_printf(&stat->out, "# started on %s\n", ctime_r(&(time_t){time(NULL)}, date));
    return flush(stat);
}

static void choose_style(struct stat_command *stat)
{
    const struct stat_options *options = &stat->options;
    stat->point[0] = '.';
    stat->style = (struct stat_style){
        .format = options->format,
        .separator = options->separator,
        .thousands = stat->thousands,
        .point = stat->point,
        .terminal = options->format == STAT_CSV && isatty(stat->fd),
        .intervals = options->interval_ns > 0,
        .flush = write_out,
        .context = stat,
    };
    locale_t locale = options->format == STAT_TEXT ? newlocale(LC_NUMERIC_MASK, "", NULL) : NULL;
    if (!locale)
        return;
    snprintf(stat->point, sizeof stat->point, "%s", nl_langinfo_l(RADIXCHAR, locale));
    if (!options->plain_numbers)
        snprintf(stat->thousands, sizeof stat->thousands, "%s", nl_langinfo_l(THOUSEP, locale));
    freelocale(locale);
}

static void stat_command_release(struct stat_command *stat)
{
    stat_repeat_release(&stat->repeat);
    stat_table_release(&stat->table);
    buffer_release(&stat->out);
    closep(&stat->fd);
    stat_request_release(&stat->request);
    stat_options_release(&stat->options);
}

int command_stat(int argc, char **argv)
{
    AUTO(stat_command_release) struct stat_command stat = {.fd = -1};
    stat_options_parse(&stat.options, argc, argv);
    if (stat_request_build(&stat.request, &stat.options) < 0)
        return complain("out of memory");
    if (open_output(&stat) < 0)
        return EXIT_FAILURE;
    choose_style(&stat);
    return run_all(&stat);
}
