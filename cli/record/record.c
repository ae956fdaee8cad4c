/* perfctl record */

#include <inttypes.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/jobs/run.h"
#include "cli/record/files.h"
#include "cli/record/options.h"
#include "lib/base/text.h"
#include "lib/varlink/members.h"

struct session {
    const struct record_options *options;
    struct record_files *files;
    bool dump_due; /* the file at the plain path has records, and is yet to get its final name */
    struct json_object *summary;
};

static void announce(const struct session *session, const char *before, const char *path, const char *after)
{
    AUTO(buffer_release) struct buffer name = {0};
    text_add_printable(&name, path, strlen(path));
    if (!session->options->quiet)
        fprintf(stderr, "[ perfctl record: %s %s%s ]\n", before, buffer_string(&name) ?: "", after);
}

static int send_file(int fd, struct json_object *recording, struct reason *reason)
{
    AUTO(client_freep) struct client *client = NULL;
    int r = client_connect(&client, reason);
    if (r < 0)
        return r;
    struct json_object *parameters = json_object_new_object();
    json_object_object_add(parameters, "recording", json_object_get(recording));
    json_object_object_add(parameters, "outputFd", json_object_new_int(0));
    struct client_request request = {"io.perfd.Record.SwitchFile", parameters, .fds = &fd, .n_fds = 1};
    return client_send(client, &request, reason) ?: client_receive(client, NULL, reason);
}

static int switch_file(struct session *session, struct json_object *recording)
{
    const char *dump = record_files_dump(session->files);
    if (!dump)
        return -EIO;
    session->dump_due = false;
    if (record_files_open(session->files) < 0)
        return -EIO;

    /* If the recording has ended meanwhile, the new file is never committed. */
    struct reason reason;
    int r = send_file(session->files->fd, recording, &reason);
    if (r < 0 && r != -ESRCH)
        return -complain("%s", reason.text);
    announce(session, "Dump", dump, "");
    session->dump_due = r == 0;
    return r == 0 ? record_files_commit(session->files) : 0;
}

static int on_reply(void *context, struct json_object *reply)
{
    struct session *session = context;
    struct json_object *value;
    if (json_object_object_get_ex(reply, "summary", &value))
        session->summary = json_object_get(value);
    if (json_object_object_get_ex(reply, "wantsFile", &value))
        return switch_file(session, value);
    if (!json_object_object_get(reply, "ready"))
        return 0;
    int r = record_files_commit(session->files);
    session->dump_due = r == 0 && session->options->switches_files;
    return r;
}

static void report(const struct session *session)
{
    struct json_object *summary = session->summary;
    uint64_t samples = member_uint64(summary, "samples"), lost = member_uint64(summary, "lost");
    char size[64], rest[64];
    snprintf(size, sizeof size, "Captured and wrote %.3f MB",
             (double)member_uint64(summary, "bytes") / (1 << 20));
    snprintf(rest, sizeof rest, "%s (%" PRIu64 " samples)",
             session->options->switches_files ? ".<timestamp>" : "", samples);
    announce(session, size, session->files->path, rest);

    if (lost)
        complain("lost %" PRIu64 " samples (%.2f%%): raise -m, sample less often, or write to a faster place",
                 lost, 100.0 * (double)lost / (double)(samples + lost));
    if (member_uint64(summary, "throttles"))
        complain("the kernel paused sampling %" PRIu64 " times, as it came too fast: lower -F or raise -c",
                 member_uint64(summary, "throttles"));
    if (member_uint64(summary, "traceGaps") || member_uint64(summary, "lostTraceBytes"))
        complain("the trace has gaps, where its buffer was full: raise it with -m ,PAGES");
}

int command_record(int argc, char **argv)
{
    AUTO(record_options_release) struct record_options options;
    record_options_parse(&options, argc, argv);
    AUTO(record_files_release) struct record_files files = {options.output, options.max_files, .fd = -1};
    if (record_files_open(&files) < 0)
        return EXIT_FAILURE;
    json_object_object_add(options.parameters, "outputFd", json_object_new_int(0));
    json_object_object_add(options.parameters, "piped", json_object_new_boolean(files.piped));

    struct session session = {&options, &files};
    struct job_request request = {
        .method = "io.perfd.Record.Run",
        .parameters = options.parameters,
        .fds = &files.fd,
        .n_fds = 1,
        .reply = on_reply,
        .context = &session,
        .snapshot_on_sigusr2 = true,
        .stdout_is_taken = strcmp(options.output, "-") == 0,
    };
    int status = job_run(&options.job, &request, NULL);

    const char *dump = session.dump_due ? record_files_dump(&files) : NULL;
    if (dump)
        announce(&session, "Dump", dump, "");
    if (session.summary && !files.draft && (!files.created || files.n_dumps > 0))
        report(&session);
    json_object_put(session.summary);
    return status ?: session.dump_due && !dump ? EXIT_FAILURE : EXIT_SUCCESS;
}
