/*
 * An instance's owner holds a lock on its folder, so one that can be locked is an orphan. Daemons make and
 * sweep instances under a lock on instances/ itself, so none is seen before it is locked.
 */

#include "daemon/trace/instance.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/trace/top_level.h"
#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "lib/events/tracefs.h"

#define PREFIX "perfd-"
/* The spare that stands for the top level while a job has that. */
#define SPARE_NAME PREFIX "top"

struct instance {
    int root, folder, lock, free_buffer;
    struct fd_path path;
    char name[48], tracer[32];
    struct tracefs_instance *files, *spare;
};

DEFINE_CLEANUP(struct tracefs_instance *, tracefs_instance_free)
DEFINE_CLEANUP(struct instance *, instance_free)

static int open_folder(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

static int open_locked(int parent, const char *name, int flags)
{
    AUTO(closep) int fd = open_folder(parent, name);
    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX | flags)) < 0 ? negative_errno() : take_fd(&fd);
}

static void remove_instance(int root, const char *name)
{
    AUTO(tracefs_instance_freep)
    struct tracefs_instance *own = tracefs_instance_alloc(file_path_of_fd(root).text, name);
    if (own && strcmp(name, SPARE_NAME) == 0) {
        AUTO(tracefs_instance_freep)
        struct tracefs_instance *top = tracefs_instance_alloc(file_path_of_fd(root).text, NULL);
        if (top)
            top_level_restore(top, own);
    }
    char path[NAME_MAX + 16];
    snprintf(path, sizeof path, "instances/%s", name);
    /* It stays if somebody has one of its files open. It is off, and the next sweep tries again. */
    if (unlinkat(root, path, AT_REMOVEDIR) < 0 && own && strcmp(name, SPARE_NAME) != 0) {
        tracefs_instance_file_write(own, "current_tracer", "nop");
        tracefs_instance_file_clear(own, "set_event");
    }
}

static int is_ours(const struct dirent *entry)
{
    const char *rest = entry->d_name + strlen(PREFIX);
    return strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 &&
           (strcmp(entry->d_name, SPARE_NAME) == 0 || !rest[strspn(rest, "0123456789-")]);
}

/* Returns the lock on instances/. */
static int lock_and_sweep(int root)
{
    int instances = open_locked(root, "instances", 0);
    AUTO(freep) struct dirent **entries = NULL;
    int count = instances < 0 ? 0 : scandirat(instances, ".", &entries, is_ours, NULL);
    for (int i = 0; i < count; i++) {
        AUTO(closep) int orphan = open_locked(instances, entries[i]->d_name, LOCK_NB);
        if (orphan >= 0)
            remove_instance(root, entries[i]->d_name);
        free(entries[i]);
    }
    return instances;
}

void instance_sweep(void)
{
    AUTO(closep) int root = tracefs_root_open(true, NULL);
    int lock = root < 0 ? root : lock_and_sweep(root);
    closep(&lock);
}

static bool offers(const char *tracers, const char *tracer)
{
    for (size_t size; *tracers; tracers += size + (tracers[size] != '\0')) {
        size = strcspn(tracers, " ");
        if (size == strlen(tracer) && strncmp(tracers, tracer, size) == 0)
            return true;
    }
    return false;
}

static int choose_tracer(struct instance *instance, const char *tracer, struct reason *reason)
{
    AUTO(freep) char *tracers = NULL;
    int error = file_read_line(instance->root, "available_tracers", &tracers);
    if (error)
        return instance_explain(error, "available_tracers", reason);
    tracer = tracer ?: offers(tracers, "function_graph") ? "function_graph" : "function";
    if (!offers(tracers, tracer))
        return reason_set(reason, -ENOENT, "this kernel has no tracer \"%s\"; it has: %s", tracer, tracers);
    if (!offers("function function_graph nop", tracer))
        return reason_set(reason, -EOPNOTSUPP,
                          "perfd runs the tracers function, function_graph and nop, not %s", tracer);
    snprintf(instance->tracer, sizeof instance->tracer, "%s", tracer);
    return 0;
}

static int make(struct instance *instance, int instances, const char *name)
{
    if (mkdirat(instances, name, 0700) < 0)
        return negative_errno();
    snprintf(instance->name, sizeof instance->name, "%s", name);
    instance->lock = open_locked(instances, name, LOCK_NB);
    if (instance->lock < 0)
        return instance->lock;
    instance->folder = instance->lock;
    instance->files = tracefs_instance_alloc(file_path_of_fd(instance->root).text, name);
    return instance->files ? 0 : -ENOMEM;
}

static void unmake(struct instance *instance)
{
    if (instance->name[0])
        remove_instance(instance->root, instance->name);
    instance->name[0] = '\0';
    closep(&instance->lock);
    tracefs_instance_free(TAKE(instance->files));
}

static int borrow_top_level(struct instance *instance, int instances, struct reason *reason)
{
    unmake(instance);
    if (faccessat(instances, SPARE_NAME, F_OK, 0) == 0)
        return reason_set(reason, -EBUSY,
                          "this kernel runs only one %s tracer at a time, and another job has it",
                          instance->tracer);
    int error = top_level_check_idle(instance->root, instance->tracer, reason);
    if (error)
        return error;
    error = make(instance, instances, SPARE_NAME);
    if (!error) {
        instance->spare = instance->files;
        instance->folder = instance->root;
        instance->files = tracefs_instance_alloc(file_path_of_fd(instance->root).text, NULL);
        error = instance->files ? top_level_save(instance->files, instance->spare) : -ENOMEM;
    }
    if (!error)
        return 0;
    /* Nothing has been changed, so nothing is to be put back. */
    unlinkat(instances, SPARE_NAME, AT_REMOVEDIR);
    instance->name[0] = '\0';
    return reason_set(reason, error, "cannot save the settings of tracefs's top level: %m");
}

static int claim(struct instance *instance, struct reason *reason)
{
    AUTO(closep) int instances = lock_and_sweep(instance->root);
    int error = instances < 0 ? instances : -EEXIST;
    for (unsigned number = 1; error == -EEXIST; number++) {
        char name[sizeof instance->name];
        snprintf(name, sizeof name, PREFIX "%d-%u", getpid(), number);
        error = make(instance, instances, name);
    }
    AUTO(freep) char *tracers = NULL;
    if (error || (error = file_read_line(instance->folder, "available_tracers", &tracers)))
        return reason_set(reason, error, "cannot make a tracefs instance: %m");
    return offers(tracers, instance->tracer) ? 0 : borrow_top_level(instance, instances, reason);
}

int instance_new(const char *tracer, struct instance **result, struct reason *reason)
{
    AUTO(instance_freep) struct instance *instance = malloc(sizeof *instance);
    if (!instance)
        return reason_set(reason, -ENOMEM, "%m");
    *instance = (struct instance){.root = tracefs_root_open(true, reason), .lock = -1, .free_buffer = -1};
    if (instance->root < 0)
        return instance->root;
    int error = choose_tracer(instance, tracer, reason) ?: claim(instance, reason);
    if (error || (error = instance_write(instance, "tracing_on", "0", reason)) ||
        (error = instance_write(instance, "options/disable_on_free", "1", reason)))
        return error;
    instance->path = file_path_of_fd(instance->folder);

    /* When this closes, also because the daemon is killed, the kernel stops tracing and frees the buffers. */
    instance->free_buffer = openat(instance->folder, "free_buffer", O_WRONLY | O_CLOEXEC);
    if (instance->free_buffer < 0)
        return instance_explain(negative_errno(), "free_buffer", reason);
    *result = TAKE(instance);
    return 0;
}

void instance_free(struct instance *instance)
{
    if (!instance)
        return;
    closep(&instance->free_buffer);
    unmake(instance);
    tracefs_instance_free(instance->spare);
    closep(&instance->root);
    free(instance);
}

const char *instance_tracer(const struct instance *instance)
{
    return instance->tracer;
}

bool instance_is_top(const struct instance *instance)
{
    return instance->spare;
}

int instance_folder(const struct instance *instance)
{
    return instance->folder;
}

const char *instance_path(const struct instance *instance)
{
    return instance->path.text;
}

int instance_explain(int error, const char *file, struct reason *reason)
{
    if (error == -EPERM)
        return reason_set(reason, error,
                          "the kernel refuses access to %s in tracefs, as it does when locked down", file);
    return reason_set(reason, error, "cannot use %s in tracefs: %m", file);
}

int instance_write(struct instance *instance, const char *file, const char *text, struct reason *reason)
{
    int size = tracefs_instance_file_write(instance->files, file, text);
    return size < 0 ? instance_explain(negative_errno(), file, reason) : 0;
}

int instance_append(struct instance *instance, const char *file, const char *text, struct reason *reason)
{
    int size = tracefs_instance_file_append(instance->files, file, text);
    return size < 0 ? instance_explain(negative_errno(), file, reason) : 0;
}

int instance_set_cpus(struct instance *instance, const struct cpulist *cpus, struct reason *reason)
{
    struct cpulist set = *cpus;
    int size = tracefs_instance_set_affinity_set(instance->files, (cpu_set_t *)set.bits, sizeof set.bits);
    return size < 0 ? instance_explain(negative_errno(), "tracing_cpumask", reason) : 0;
}
