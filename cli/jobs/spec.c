#include "cli/jobs/spec.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "lib/base/basics.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/jobs/names.h"
#include "lib/proc/ids.h"

static bool is_full(const struct job_spec *spec)
{
    return spec->n_fds == ARRAY_SIZE(spec->fds);
}

/* Takes over `fd`, which is -1 if opening `what` failed. */
static int add_fd(struct job_spec *spec, struct json_object *object, const char *member, int fd,
                  const char *what)
{
    if (fd < 0)
        return -complain("cannot open %s: %m", what);
    if (is_full(spec)) {
        close(fd);
        return -complain("cannot pass %s: a request takes at most %zu fds", what, ARRAY_SIZE(spec->fds));
    }
    json_object_object_add(object, member, json_object_new_int((int)spec->n_fds));
    spec->fds[spec->n_fds++] = fd;
    return 0;
}

static struct json_object *add_item(struct job_spec *spec, const char *list_name)
{
    struct json_object *list = json_object_object_get(spec->job, list_name), *item = json_object_new_object();
    if (!list)
        json_object_object_add(spec->job, list_name, list = json_object_new_array());
    json_object_array_add(list, item);
    return item;
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* The daemon makes a pipe non-blocking, which the caller's script must not notice: so open it afresh. */
static int reopen(const char *number, int access)
{
    uint64_t fd;
    struct stat status;
    errno = EBADF;
    if (units_parse_number(number, &fd, NULL) < 0 || fd > INT_MAX || fstat((int)fd, &status) < 0)
        return -1;
    /* What the caller passed survived an exec. An fd with this flag is perfctl's own. */
    if (fcntl((int)fd, F_GETFD) & FD_CLOEXEC)
        return -1;
    bool shares_flags = S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode);
    int fresh =
        shares_flags ? open(file_path_of_fd((int)fd).text, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    return fresh >= 0 ? fresh : duplicate((int)fd);
}

static int add_control(struct job_spec *spec, const char *option)
{
    static const char *const members[] = {"commandFd", "ackFd"};
    bool by_path = strncmp(option, "fifo:", 5) == 0;
    AUTO(freep) char *names = strdup(strchr(option, ':') + 1);
    struct json_object *control = add_item(spec, "controls");
    char *rest = names;
    int r = names ? 0 : -complain("%m");
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(members) && rest && *rest; i++) {
        const char *name = strsep(&rest, i == 0 ? "," : "");
        char what[256];
        snprintf(what, sizeof what, "control %s %s", by_path ? "FIFO" : "fd", name);
        int fd = by_path ? open(name, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                         : reopen(name, i == 0 ? O_RDONLY : O_RDWR);
        r = add_fd(spec, control, members[i], fd, what);
    }
    return r;
}

static int add_task(struct job_spec *spec, const char *word, bool is_thread)
{
    unsigned long id = strtoul(word, NULL, 10);
    pid_t pid = id > INT_MAX ? -ESRCH : proc_pid_of_thread((pid_t)id);
    AUTO(closep) int pidfd = pid < 0 ? -1 : pidfd_open(pid, 0);
    if (pidfd < 0)
        return -complain("cannot attach to %s %s: %s", is_thread ? "thread" : "process", word,
                         strerror(pid < 0 ? -pid : errno));
    struct json_object *task = add_item(spec, "tasks");
    json_object_object_add(task, "pid", json_object_new_int(pid));
    if (is_thread)
        json_object_object_add(task, "tid", json_object_new_int((int)id));
    /* Past the limit on fds, the daemon opens the pidfd. */
    return is_full(spec) ? 0 : add_fd(spec, task, "pidFd", take_fd(&pidfd), word);
}

static int add_process(struct job_spec *spec, const char *word)
{
    return add_task(spec, word, false);
}

static int add_thread(struct job_spec *spec, const char *word)
{
    return add_task(spec, word, true);
}

static int add_cgroup(struct job_spec *spec, const char *name)
{
    struct json_object *cgroup = add_item(spec, "cgroups");
    struct statfs system;
    if ((*name == '/' || *name == '.') && statfs(name, &system) == 0 &&
        (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC))
        return add_fd(spec, cgroup, "folderFd", open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC), name);
    json_object_object_add(cgroup, "path", name_to_json(name));
    return 0;
}

static int add_each(struct job_spec *spec, const char *list, const char *separators,
                    int (*add)(struct job_spec *spec, const char *word))
{
    if (!list)
        return 0;
    AUTO(freep) char *copy = strdup(list);
    int r = copy ? 0 : -complain("%m");
    for (char *rest = copy, *word; r == 0 && (word = strsep(&rest, separators));)
        if (*word)
            r = add(spec, word);
    return r;
}

static void add_settings(struct json_object *job, const struct job_options *options)
{
    if (options->all_cpus)
        json_object_object_add(job, "allCpus", json_object_new_boolean(true));
    if (options->cpus)
        json_object_object_add(job, "cpus", json_object_new_string(options->cpus));
    if (options->delay_ms < 0)
        json_object_object_add(job, "disabled", json_object_new_boolean(true));
    if (options->delay_ms > 0)
        json_object_object_add(job, "delayNs",
                               json_object_new_uint64((uint64_t)options->delay_ms * NS_PER_MS));
    if (options->timeout_ns > 0)
        json_object_object_add(job, "timeoutNs", json_object_new_uint64(options->timeout_ns));
}

int job_spec_build(struct job_spec *spec, const struct job_options *options, const int *borrowed,
                   unsigned n_borrowed, const struct workload *workload, int signal_pipe)
{
    spec->job = json_object_new_object();
    for (; spec->n_borrowed < n_borrowed; spec->n_borrowed++)
        spec->fds[spec->n_fds++] = borrowed[spec->n_borrowed];
    add_settings(spec->job, options);

    int r = add_fd(spec, add_item(spec, "controls"), "commandFd", duplicate(signal_pipe), "a pipe");
    if (r == 0 && options->control)
        r = add_control(spec, options->control);
    if (r == 0 && workload->pid) {
        struct json_object *task = json_object_new_object();
        json_object_object_add(spec->job, "workload", task);
        json_object_object_add(task, "pid", json_object_new_int(workload->pid));
        r = add_fd(spec, task, "pidFd", duplicate(workload->pidfd), "the workload");
    }
    if (r == 0)
        r = add_each(spec, options->cgroups, ",", add_cgroup);
    if (r == 0)
        r = add_each(spec, options->pids, JOB_ID_SEPARATORS, add_process);
    return r < 0 ? r : add_each(spec, options->tids, JOB_ID_SEPARATORS, add_thread);
}

void job_spec_release(struct job_spec *spec)
{
    while (spec->n_fds > spec->n_borrowed)
        close(spec->fds[--spec->n_fds]);
    json_object_put(TAKE(spec->job));
}
