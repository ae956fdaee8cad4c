/* perfctl decode: Arm CoreSight trace from a perf.data file. */

#include <inttypes.h>
#include <sys/stat.h>

#include "cli/decode/views.h"
#include "cli/usage.h"

#define UNREADABLE_FILES_SHOWN 10

static void report_gaps(const struct view *view)
{
    struct reason causes = {""};
    for (enum gap gap = 0; gap < GAP_COUNT; gap++)
        if (view->totals.gaps[gap])
            reason_format(&causes, 0, "%s, %s: %" PRIu64, causes.text, gap_name(gap), view->totals.gaps[gap]);
    if (*causes.text)
        complain("the trace has gaps (%s)", causes.text + 2);

    size_t unreadable = 0;
    for (const struct map_entry *entry = view->recording->files.by_path.head; entry;
         entry = map_next(entry)) {
        const struct code_file *file = map_value(entry);
        if (file->failure && unreadable++ < UNREADABLE_FILES_SHOWN)
            complain("no image of %s: %s%s", file->path, file->failure,
                     file->kernel || view->options->recording.symfs ? "" : " (see --symfs)");
    }
    if (unreadable > UNREADABLE_FILES_SHOWN)
        complain("no image of %zu more files", unreadable - UNREADABLE_FILES_SHOWN);
}

/* The recording's own file is never emptied. */
static int open_output(const char *path, int input_fd)
{
    struct stat input, output;
    if (strcmp(path, "-") == 0)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (fstat(input_fd, &input) == 0 && stat(path, &output) == 0 && input.st_dev == output.st_dev &&
        input.st_ino == output.st_ino) {
        errno = EBUSY;
        return -1;
    }
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

static int fail(const struct decode_options *options, int error, const struct reason *reason)
{
    return error == -ENOMEM ? complain("out of memory") : complain("%s: %s", options->input, reason->text);
}

static int show(const struct decode_options *options, struct recording *recording, int output_fd)
{
    struct view view = {
        options, recording, {output_fd}, .shows_progress = options->profile || !isatty(output_fd)};
    int r = options->dump      ? view_packets(&view)
            : options->profile ? view_profile(&view)
                               : view_samples(&view);
    progress_clear(&view.progress);
    int output_error = output_flush(&view.output);
    buffer_release(&view.output.pending);
    if (output_error && output_error != -ENOMEM)
        return complain("cannot write the output: %s", strerror(-output_error));
    if (r < 0 || output_error)
        return fail(options, output_error ?: r, &view.reason);
    report_gaps(&view);
    if (recording->damage)
        return fail(options, recording->damage, &recording->damage_reason);
    if (recording->trace_size == 0)
        complain("%s holds no trace data", options->input);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct decode_options options;
    decode_options_parse(argc, argv, &options);
    const char *symfs = options.recording.symfs, *vmlinux = options.recording.vmlinux;
    AUTO(closep) int symfs_fd = open(symfs ?: "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (symfs_fd < 0)
        return complain("cannot use %s for --symfs: %m", symfs ?: "/");
    if (vmlinux && access(vmlinux, R_OK) < 0)
        return complain("cannot read %s: %m", vmlinux);

    AUTO(closep)
    int input_fd = strcmp(options.input, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                   : open(options.input, O_RDONLY | O_CLOEXEC);
    if (input_fd < 0)
        return complain("cannot open %s: %m", options.input);
    AUTO(recording_freep) struct recording *recording = NULL;
    struct reason reason;
    int r = recording_open(input_fd, &options.recording, &recording, &reason);
    if (r < 0)
        return fail(&options, r, &reason);

    AUTO(closep) int output_fd = open_output(options.output, input_fd);
    if (output_fd < 0)
        return complain("cannot write %s: %s", options.output,
                        errno == EBUSY ? "it is the input" : strerror(errno));
    return show(&options, recording, output_fd);
}
