#include "lib/context/context.h"

#include <ctype.h>
#include <libcgroup.h>

#include "lib/base/basics.h"
#include "lib/base/file.h"

#define FILE_MAX (1 << 20)
#define V1_UNLIMITED (UINT64_C(1) << 62) /* v1 writes "no limit" as the largest count of pages */

/* A field is the sum of the numbers after `key`, on lines that start with `line`. With no key, the whole
 * file. */
struct rule {
    enum context_field field;
    const char *key;
    unsigned factor;
    const char *line;
};

struct source {
    enum context_kind kind;
    bool v1;
    const char *file;
    bool per_device;      /* with no line for a device that was never used */
    struct rule rules[5]; /* end with a factor of 0 */
};

#define PRESSURE(file, RESOURCE)                                                                             \
    {                                                                                                        \
        CONTEXT_PRESSURE, false, file, .rules = {                                                            \
            {CONTEXT_##RESOURCE##_SOME_NS, "total", 1000, "some"},                                           \
            {CONTEXT_##RESOURCE##_FULL_NS, "total", 1000, "full"},                                           \
            {CONTEXT_##RESOURCE##_SOME_AVG10, "avg10", 100, "some"}                                          \
        }                                                                                                    \
    }

/* clang-format off */
static const struct source sources[] = {
    {CONTEXT_CPU, false, "cpu.stat", .rules = {
        {CONTEXT_PERIODS, "nr_periods", 1},
        {CONTEXT_THROTTLED_PERIODS, "nr_throttled", 1},
        {CONTEXT_THROTTLED_NS, "throttled_usec", 1000}}},
    {CONTEXT_MEMORY, false, "memory.current", .rules = {{CONTEXT_MEMORY_BYTES, NULL, 1}}},
    {CONTEXT_MEMORY, false, "memory.max", .rules = {{CONTEXT_MEMORY_LIMIT_BYTES, NULL, 1}}},
    {CONTEXT_MEMORY, false, "memory.events", .rules = {{CONTEXT_OOM_KILLS, "oom_kill", 1}}},
    {CONTEXT_IO, false, "io.stat", true, {
        {CONTEXT_READ_BYTES, "rbytes", 1}, {CONTEXT_WRITE_BYTES, "wbytes", 1},
        {CONTEXT_READS, "rios", 1}, {CONTEXT_WRITES, "wios", 1}}},
    PRESSURE("cpu.pressure", CPU),
    PRESSURE("memory.pressure", MEMORY),
    PRESSURE("io.pressure", IO),

    {CONTEXT_CPU, true, "cpu.stat", .rules = {
        {CONTEXT_PERIODS, "nr_periods", 1},
        {CONTEXT_THROTTLED_PERIODS, "nr_throttled", 1},
        {CONTEXT_THROTTLED_NS, "throttled_time", 1}}},
    {CONTEXT_MEMORY, true, "memory.usage_in_bytes", .rules = {{CONTEXT_MEMORY_BYTES, NULL, 1}}},
    {CONTEXT_MEMORY, true, "memory.limit_in_bytes", .rules = {{CONTEXT_MEMORY_LIMIT_BYTES, NULL, 1}}},
    {CONTEXT_MEMORY, true, "memory.oom_control", .rules = {{CONTEXT_OOM_KILLS, "oom_kill", 1}}},
    {CONTEXT_IO, true, "blkio.throttle.io_service_bytes_recursive", true, {
        {CONTEXT_READ_BYTES, "Read", 1}, {CONTEXT_WRITE_BYTES, "Write", 1}}},
    {CONTEXT_IO, true, "blkio.throttle.io_serviced_recursive", true, {
        {CONTEXT_READS, "Read", 1}, {CONTEXT_WRITES, "Write", 1}}},
};
/* clang-format on */

static int open_folder(int dir_fd, const char *path)
{
    return openat(dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void context_mounts_open(struct context_mounts *mounts, const char *v2_mount)
{
    static const char *const controllers[CONTEXT_KINDS] = {"cpu", "memory", "blkio"};
    mounts->v2 = v2_mount ? open_folder(AT_FDCWD, v2_mount) : -1;
    bool has_table = cgroup_init() == 0;
    for (unsigned kind = 0; kind < CONTEXT_KINDS; kind++) {
        AUTO(freep) char *path = NULL;
        bool found =
            has_table && controllers[kind] && cgroup_get_subsys_mount_point(controllers[kind], &path) == 0;
        mounts->v1[kind] =
            found && !(v2_mount && strcmp(path, v2_mount) == 0) ? open_folder(AT_FDCWD, path) : -1;
    }
}

void context_mounts_close(struct context_mounts *mounts)
{
    closep(&mounts->v2);
    for (unsigned kind = 0; kind < CONTEXT_KINDS; kind++)
        closep(&mounts->v1[kind]);
}

static bool add_number(const char *text, unsigned factor, uint64_t *sum)
{
    if (!isdigit((unsigned char)*text))
        return false;
    char *end;
    *sum += strtoull(text, &end, 10) * factor;
    if (*end == '.')
        while (isdigit((unsigned char)*++end))
            *sum += (uint64_t)(*end - '0') * (factor /= 10);
    return true;
}

static bool apply_rule(const struct rule *rule, const char *text, uint64_t *sum)
{
    if (!rule->key)
        return add_number(text, rule->factor, sum) && *sum < V1_UNLIMITED;
    bool found = false;
    size_t size = strlen(rule->key);
    for (const char *line = text, *word = text; *word;) {
        size_t word_size = strcspn(word, " =\n");
        const char *after = word + word_size + (word[word_size] != '\0');
        if (word_size == size && memcmp(word, rule->key, size) == 0 &&
            (!rule->line || strncmp(line, rule->line, strlen(rule->line)) == 0))
            found |= add_number(after, rule->factor, sum);
        if (word[word_size] == '\n')
            line = after;
        word = after;
    }
    return found;
}

static void read_source(const struct source *source, int folder, struct buffer *text, struct context *context)
{
    text->size = 0;
    if (folder < 0 || file_read(folder, source->file, FILE_MAX, text) < 0)
        return;
    for (const struct rule *rule = source->rules; rule->factor; rule++) {
        uint64_t sum = 0;
        if (apply_rule(rule, text->data, &sum) || source->per_device) {
            context->values[rule->field] = sum;
            context->present |= 1U << rule->field;
        }
    }
}

void context_read(const struct context_mounts *mounts, const char *path, unsigned kinds,
                  struct context *context)
{
    *context = (struct context){0};
    AUTO(buffer_release) struct buffer text = {0};
    AUTO(closep) int folder = -1;
    int opened_in = -1;
    for (const struct source *source = sources; source < sources + ARRAY_SIZE(sources); source++) {
        bool on_v1 = mounts->v1[source->kind] >= 0;
        int mount = on_v1 ? mounts->v1[source->kind] : mounts->v2;
        if (mount < 0 || source->v1 != on_v1 || !(kinds & 1U << source->kind))
            continue;
        if (mount != opened_in) {
            closep(&folder);
            folder = open_folder(mount, path[1] ? path + 1 : ".");
            opened_in = mount;
        }
        read_source(source, folder, &text, context);
    }
}
