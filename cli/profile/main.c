/* perfctl profile. */
#include <sys/stat.h>

#include "cli/profile/fetch.h"
#include "lib/base/file.h"

struct output {
    const char *path; /* NULL for stdout */
    int fd;
    bool created;
};

/*
 * Opened before sampling, so that a wrong name costs no time, but an old file stays whole until there is a
 * new one.
 */
static int open_output(struct output *output)
{
    if (!output->path)
        return 0;
    output->fd = open(output->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    output->created = output->fd >= 0;
    if (output->fd < 0 && errno == EEXIST)
        output->fd = open(output->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    return output->fd < 0 ? -complain("cannot open %s: %m", output->path) : 0;
}

static void close_output(struct output *output)
{
    if (output->created)
        unlink(output->path);
    closep(&output->fd);
}

static int write_output(struct output *output, const struct buffer *bytes)
{
    struct stat status;
    int r = 0;
    if (output->path && fstat(output->fd, &status) == 0 && S_ISREG(status.st_mode) &&
        ftruncate(output->fd, 0) < 0)
        r = negative_errno();
    if (r == 0)
        r = file_write_all(output->path ? output->fd : STDOUT_FILENO, bytes->data, bytes->size);
    if (r == 0 && output->path && close(take_fd(&output->fd)) < 0)
        r = negative_errno();
    if (r < 0 && r != -EPIPE)
        return -complain("cannot write to %s: %s", output->path ?: "standard output", strerror(-r));
    output->created = false;
    return 0;
}

/* What the summary says itself. */
static void tell_result(const struct profile_options *options, const struct fetched *fetched)
{
    uint64_t total = stacks_total(fetched->profile), unfinished = stacks_unfinished(fetched->profile);
    if (total == 0 && options->past)
        complain("no samples: in that period it did not run, or Cgroups= in [Profile] did not name it");
    else if (total == 0 && !options->input)
        complain("no samples: nothing that was profiled %s",
                 options->off_cpu ? "blocked" : "ran for long enough");
    if (fetched->base && stacks_total(fetched->base) == 0)
        complain("no samples to compare with in --diff %s, so everything shows as new", options->diff);
    if (total && (options->output || (options->format != RENDER_SUMMARY && unfinished)))
        fprintf(stderr, "Wrote %s: %.1f%% of its stacks are unfinished.\n", options->output ?: "the profile",
                100.0 * (double)unfinished / (double)total);
}

static int show(const struct profile_options *options, const struct fetched *fetched, struct output *output)
{
    AUTO(buffer_release) struct buffer bytes = {0};
    struct reason reason;
    if (render(options->format, fetched->profile, fetched->base, &bytes, &reason) < 0)
        return -complain("%s", reason.text);
    int r = write_output(output, &bytes);
    if (r == 0)
        tell_result(options, fetched);
    return r;
}

int main(int argc, char **argv)
{
    AUTO(profile_options_release) struct profile_options options = {0};
    profile_options_parse(&options, argc, argv);

    AUTO(fetched_release) struct fetched fetched = {0};
    AUTO(close_output) struct output output = {options.output, -1};
    int r = options.baseline == BASELINE_FILE ? fetch_file(options.diff, &fetched.base) : 0;
    if (r == 0)
        r = open_output(&output);
    if (r == 0)
        r = options.input  ? fetch_file(options.input, &fetched.profile)
            : options.past ? fetch_past(&options, &fetched)
                           : fetch_live(&options, &fetched);
    if (r == 0 && fetched.profile)
        r = show(&options, &fetched, &output);
    return fetched.status ?: r < 0 || !fetched.profile ? EXIT_FAILURE : EXIT_SUCCESS;
}
